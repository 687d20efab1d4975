use pols_api::Timestamp;
use proptest::prelude::*;

use super::*;

const PEOPLE: usize = 3;

#[derive(Debug, Clone, Copy)]
enum Step {
    Connect(usize),
    Disconnect(usize),
    Press(usize),
    Take(usize, bool),
    Ask(usize),
    Pass(usize, usize),
    HandBack(usize),
    Private(usize, bool),
    HoldCommands(usize),
    Agent,
    Wait(u64),
}

fn step() -> impl Strategy<Value = Step> {
    (0..14, 0..PEOPLE, 0..PEOPLE, any::<bool>(), 1..35_u64).prop_map(|(kind, who, other, flag, seconds)| {
        match kind {
            0 | 1 => Step::Connect(who),
            2 => Step::Disconnect(who),
            3 | 4 => Step::Press(who),
            5 => Step::Take(who, flag),
            6 => Step::Ask(who),
            7 => Step::Pass(who, other),
            8 => Step::HandBack(who),
            9 => Step::Private(who, flag),
            10 => Step::HoldCommands(who),
            11 => Step::Agent,
            _ => Step::Wait(if flag { seconds } else { seconds / 8 }),
        }
    })
}

fn party(who: usize) -> Party {
    Party { id: who.to_string(), name: format!("Person {who}") }
}

fn holder_of(lease: &Lease) -> Option<(usize, Holder)> {
    lease.state.holder.clone().map(|holder| (holder.party.id.parse().unwrap(), holder))
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    /// The promises of docs/takeover.md, checked against a record that the test keeps by itself.
    #[test]
    fn every_order_of_events_keeps_the_promises(steps in prop::collection::vec(step(), 0..60)) {
        let (mut lease, mut now) = (Lease::default(), Instant::now());
        let (mut connections, mut pressed_at, mut seen_at) = ([0; PEOPLE], [now; PEOPLE], [now; PEOPLE]);
        let mut agent_at: Option<Instant> = None;
        for step in steps {
            let before = holder_of(&lease);
            let agent_is_quiet = agent_at.is_none_or(|at| now - at >= AGENT_ACTIVE);
            match step {
                Step::Connect(who) => {
                    connections[who] += 1;
                    lease.connect(&party(who).id);
                }
                Step::Disconnect(who) if connections[who] > 0 => {
                    (connections[who], seen_at[who]) = (connections[who] - 1, now);
                    lease.disconnect(&party(who).id, now);
                }
                Step::Press(who) if connections[who] > 0 => {
                    let expected = before.as_ref().map_or(agent_is_quiet, |(holder, _)| *holder == who);
                    prop_assert_eq!(lease.press(&party(who), now), expected);
                    prop_assert_eq!(lease.is_held_by(&party(who).id), expected);
                    pressed_at[who] = now;
                }
                Step::Disconnect(_) | Step::Press(_) => {}
                Step::Take(who, force) => _ = lease.take(&party(who), force, now),
                Step::Ask(who) => lease.ask(&party(who), now),
                Step::Pass(who, to) => _ = lease.pass(&party(who).id, &party(to).id, now),
                Step::HandBack(who) => {
                    let words = HandBack { by: String::new(), note: String::new(), at: Timestamp::now() };
                    _ = lease.hand_back(&party(who).id, words);
                    let keeps_it = before.as_ref().is_some_and(|(by, holder)| *by == who && holder.is_private);
                    prop_assert_eq!(lease.is_held_by(&party(who).id), keeps_it);
                }
                Step::Private(who, true) if lease.is_held_by(&party(who).id) => {
                    let is_new = !lease.is_private();
                    lease.begin_privacy(&party(who), None, now);
                    prop_assert_eq!(lease.may_send_input(&party(who).id), !is_new);
                    lease.confirm_privacy();
                }
                Step::Private(_, true) => {}
                Step::Private(_, false) => lease.end_privacy(),
                Step::HoldCommands(who) => _ = lease.choose(&party(who).id, |holder| holder.holds_commands = true),
                Step::Agent => {
                    prop_assert_eq!(lease.agent_acts(now), before.is_none());
                    agent_at = if before.is_none() { Some(now) } else { agent_at };
                }
                Step::Wait(seconds) => {
                    now += Duration::from_secs(seconds);
                    let is_due = lease.deadline().is_some_and(|deadline| deadline <= now);
                    prop_assert!(lease.expire(now).is_none() || is_due, "a timer would have missed this end");
                }
            }

            let after = holder_of(&lease);
            let was_private = before.as_ref().is_some_and(|(_, holder)| holder.is_private);
            prop_assert!(!was_private || lease.is_private() || matches!(step, Step::Private(_, false)), "{step:?} ended privacy");
            let changed_hands = before.as_ref().map(|(who, _)| who) != after.as_ref().map(|(who, _)| who);
            if let Some((who, holder)) = before.filter(|(_, holder)| changed_hands && !holder.is_brief) {
                let may_lose = match step {
                    Step::HandBack(by) | Step::Pass(by, _) => by == who,
                    Step::Take(_, force) => force && !holder.is_private,
                    Step::Wait(_) | Step::Private(_, false) => connections[who] == 0,
                    _ => false,
                };
                prop_assert!(may_lose, "{step:?} ended a standing lease");
            }
            let drivers = (0..PEOPLE).filter(|who| lease.may_send_input(&party(*who).id)).count();
            let Some((who, holder)) = after else {
                prop_assert!(lease.state.waiting.is_empty());
                prop_assert!(lease.blocks("agent", true, Hold::Control).is_none());
                continue;
            };
            if changed_hands {
                seen_at[who] = now;
                prop_assert!(!holder.is_private && !holder.holds_commands, "a choice outlived its holder");
            }
            prop_assert_eq!(drivers, 1);
            let is_gone = connections[who] == 0 && now - seen_at[who] >= ABSENCE;
            prop_assert!(!is_gone || holder.is_private, "a holder who is gone kept it");
            prop_assert_eq!(holder.is_away, is_gone);
            prop_assert!(!holder.is_brief || (now - pressed_at[who] < BRIEF && !holder.is_private));
            prop_assert!(lease.blocks("agent", true, Hold::Control).is_some());
            prop_assert_eq!(lease.blocks("another", false, Hold::Privacy).is_some(), holder.is_private);
            prop_assert!(lease.blocks(&holder.party.id, false, Hold::Privacy).is_none());
            let waiting: Vec<usize> = lease.state.waiting.iter().map(|party| party.id.parse().unwrap()).collect();
            prop_assert!(waiting.len() < PEOPLE && waiting.iter().all(|other| *other != who && connections[*other] > 0));
        }
    }
}
