use std::time::{Duration, Instant};

use pols_channel::proto::agent_report::Report;
use pols_channel::proto::{AgentInput, AgentInputKind, AgentPhase, AgentStatus, ToolKind};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::program::{self, Event};
use super::progress::Progress;

struct Scene {
    agent: &'static str,
    progress: Progress,
    now: Instant,
    inputs: u64,
    status: AgentStatus,
    reports: Vec<Report>,
}

impl Scene {
    /// It has taken up its first prompt.
    fn working(agent: &'static str) -> Self {
        let (progress, status) = Default::default();
        let mut scene = Self { agent, progress, now: Instant::now(), inputs: 0, status, reports: Vec::new() };
        scene.progress.begin_turn("Go", scene.now);
        scene.hook("UserPromptSubmit", json!({ "prompt": "Go" }));
        scene
    }

    fn hook(&mut self, event: &str, mut input: Value) -> Option<tokio::sync::oneshot::Receiver<String>> {
        for field in ["session_id", "transcript_path", "tool_use_id", "cwd"] {
            input.as_object_mut().unwrap().entry(field).or_insert("/x".into());
        }
        let events = program::named(self.agent).unwrap().read_hook(event, &input).unwrap();
        let apply = |event| {
            let is_own = !program::is_tool_of_helper(&event, &input);
            self.progress.apply(event, is_own, self.now)
        };
        events.into_iter().filter_map(apply).last()
    }

    fn send(&mut self, text: &str, question: i64) {
        self.inputs += 1;
        let input = AgentInput {
            number: self.inputs,
            kind: AgentInputKind::Prompt.into(),
            text: text.into(),
            question,
        };
        // The host sends each until it has seen it taken.
        self.progress.add_inputs(&[input.clone(), input]);
    }

    fn phase_after(&mut self, seconds: u64) -> AgentPhase {
        self.now += Duration::from_secs(seconds);
        self.progress.settle(self.now);
        while let Some(batch) = self.progress.reports.take_batch() {
            for report in batch.reports.into_iter().filter_map(|report| report.report) {
                match report {
                    Report::Status(status) => self.status = status,
                    other => self.reports.push(other),
                }
            }
        }
        self.status.phase()
    }
}

#[test]
fn a_prompt_that_was_sent_before_a_question_is_not_its_answer() {
    let mut scene = Scene::working("codex");
    scene.send("Then add a test", 0);
    scene.hook("PreToolUse", json!({ "tool_name": "request_user_input_async", "tool_input": { "questions": [{ "title": "Tabs?" }] } }));
    scene.hook("Stop", json!({}));
    assert_eq!(scene.phase_after(1), AgentPhase::Asking);
    assert!(!scene.progress.takes_prompt() && !scene.progress.is_working(scene.now));
    scene.send("Yes", scene.status.question);
    assert_eq!(scene.phase_after(0), AgentPhase::Working);
    assert_eq!(scene.status.waiting_inputs, [2, 1]);
}

#[test]
fn a_dialog_that_no_hook_can_answer_is_closed_first() {
    let mut scene = Scene::working("codex");
    let questions =
        json!([{ "question": "A?", "options": [{ "label": "1" }, { "label": "2" }] }, { "question": "B?" }]);
    scene.hook(
        "PreToolUse",
        json!({ "tool_name": "request_user_input", "tool_input": { "questions": questions } }),
    );
    assert_eq!((scene.phase_after(0), &*scene.status.text), (AgentPhase::Asking, "A? (1, 2)\nB?"));
    scene.send("Both", scene.status.question);
    assert!(scene.progress.wants_escape && !scene.progress.takes_prompt());
    scene.progress.apply(Event::Interrupted, true, scene.now);
    assert!(scene.phase_after(0) == AgentPhase::Working && scene.progress.takes_prompt());
}

#[test]
fn a_permission_is_given_only_by_a_clear_yes() {
    let (mut scene, claude) = (Scene::working("claude"), program::named("claude").unwrap());
    let input = json!({ "tool_name": "Bash", "tool_input": { "command": "rm -r build" } });
    let mut answer = scene.hook("PermissionRequest", input.clone()).unwrap();
    assert_eq!((scene.phase_after(0), &*scene.status.text), (AgentPhase::Asking, "Allow Bash?\nrm -r build"));
    scene.send("Allow", scene.status.question);
    assert_eq!(answer.try_recv().unwrap(), "Allow");
    for (text, behavior) in
        [("Allow", "allow"), ("YES", "allow"), ("Deny", "deny"), ("Allow nothing", "deny")]
    {
        assert_eq!(claude.answer(&input, text)["hookSpecificOutput"]["decision"]["behavior"], behavior);
    }
}

#[test]
fn an_agent_that_does_not_take_up_its_prompt_needs_a_person_until_it_does() {
    let mut scene = Scene::working("claude");
    scene.progress.begin_turn("Next", scene.now);
    assert_eq!([scene.phase_after(60), scene.phase_after(60)], [AgentPhase::Working, AgentPhase::Stalled]);
    scene.hook("UserPromptSubmit", json!({ "prompt": "Next" }));
    assert_eq!(scene.phase_after(3600), AgentPhase::Working);
    assert_eq!(scene.reports, []);
}

#[test]
fn a_helper_in_the_background_keeps_it_working_and_a_server_does_not() {
    for (kind, phase) in [("workflow", AgentPhase::Working), ("shell", AgentPhase::Done)] {
        let mut scene = Scene::working("claude");
        scene.hook("Stop", json!({ "background_tasks": [{ "type": kind }] }));
        assert_eq!(scene.phase_after(1), phase);
    }
}

#[test]
fn a_helpers_tool_after_the_end_of_a_turn_begins_no_other() {
    let mut scene = Scene::working("codex");
    scene.hook("Stop", json!({}));
    assert_eq!(scene.phase_after(1), AgentPhase::Done);
    scene.hook(
        "PreToolUse",
        json!({ "agent_id": "a", "tool_name": "Bash", "tool_input": { "command": "ls" } }),
    );
    assert_eq!((scene.phase_after(1), scene.reports.len()), (AgentPhase::Done, 1));
}

#[test]
fn a_message_on_several_lines_counts_its_highest_tokens_once() {
    let mut scene = Scene::working("claude");
    for (id, output_tokens) in [("a", 1), ("a", 90), ("a", 90), ("b", 5)] {
        let usage = Event::Usage { id: id.into(), input_tokens: 1000, output_tokens };
        scene.progress.apply(usage, true, scene.now);
    }
    let counts = &scene.progress.reports.next;
    assert_eq!((counts.input_tokens, counts.output_tokens), (2000, 95));
}

#[test]
fn a_crash_ends_its_commands_and_drops_the_prompts_that_built_on_them() {
    let mut scene = Scene::working("claude");
    scene.hook("PreToolUse", json!({ "tool_name": "Bash", "tool_input": { "command": "make" } }));
    scene.send("Now ship it", 0);
    scene.progress.note_exit("It ended.");
    assert_eq!(scene.phase_after(0), AgentPhase::Failed);
    assert_eq!(scene.status.text, "It ended.\nLater prompts that were not sent: 1.");
    assert!(
        matches!(&scene.reports[..], [Report::ToolStart(tool), Report::ToolEnd(end)] if tool.kind() == ToolKind::Command && end.exit_code.is_none())
    );
}

#[test]
fn without_a_host_reports_stay_bounded_and_the_last_status_is_kept() {
    let mut scene = Scene::working("claude");
    for _ in 0..5000 {
        scene.progress.apply(Event::Message("Hello".into()), true, scene.now);
    }
    scene.progress.fail("Too much.");
    assert_eq!(scene.progress.reports.next.left_out_reports, 4000);
    assert_eq!((scene.phase_after(0), scene.reports.len()), (AgentPhase::Failed, 1000));
}

fn any_json() -> impl Strategy<Value = Value> {
    let words = [
        "type",
        "assistant",
        "user",
        "event_msg",
        "payload",
        "item",
        "item_completed",
        "CommandExecution",
        "message",
        "content",
        "tool_name",
        "tool_input",
        "tool_use_id",
        "Bash",
        "apply_patch",
        "AskUserQuestion",
        "questions",
        "question",
        "options",
        "command",
        "error",
        "é",
    ];
    let word = move || proptest::sample::select(words.to_vec());
    let leaf =
        prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), word().prop_map(Value::from)];
    leaf.prop_recursive(4, 64, 12, move |inner| {
        prop_oneof![
            proptest::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            proptest::collection::vec((word(), inner), 0..12).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #[test]
    fn a_hook_before_a_tool_is_either_refused_or_judged_and_nothing_panics(input in any_json()) {
        for agent in ["claude", "codex"].map(|name| program::named(name).unwrap()) {
            let events = agent.read_hook(program::BEFORE_TOOL, &input);
            prop_assert!(events.is_none_or(|events| matches!(events.first(), Some(Event::ToolStart(_)))));
            for event in ["UserPromptSubmit", "PermissionRequest", "PostToolUse", "PostToolUseFailure", "Stop"] {
                agent.read_hook(event, &input);
            }
            agent.read_transcript(&input);
            agent.answer(&input, "Yes");
        }
    }
}
