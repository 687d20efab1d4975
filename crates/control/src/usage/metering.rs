//! A month's usage, by sandbox and by day.

use std::collections::BTreeMap;

use pols_api::{DayUsage, Person, SandboxId, SandboxUsage, Usage, UsageQuery, text::quoted};
use pols_store as store;
use pols_store::{Store, usage::Run};
use pols_supervisor::Supervisor;
use time::{Date, OffsetDateTime};

use crate::{
    Actor, Error, Result,
    authz::{Authz, operations::Operation},
};

const DAY_MILLIS: i64 = 24 * 3600 * 1000;

/// A calendar month in UTC, by its first day.
#[derive(Clone, Copy)]
struct Month(Date);

impl Month {
    fn parse(text: Option<&str>) -> Result<Self> {
        let Some(text) = text.filter(|text| !text.is_empty()) else {
            return OffsetDateTime::now_utc().date().replace_day(1).map(Self).map_err(Error::internal);
        };
        let first = text.split_once('-').and_then(|(year, month)| {
            let year = year.parse().ok().filter(|year| (1970..9999).contains(year))?;
            Date::from_calendar_date(year, month.parse::<u8>().ok()?.try_into().ok()?, 1).ok()
        });
        first.map(Self).ok_or_else(|| {
            Error::invalid(format!("{} is not a month. Give one such as 2030-01.", quoted(text)))
        })
    }

    fn days(self) -> u8 {
        self.0.month().length(self.0.year())
    }

    /// In milliseconds since the epoch, counting days from zero.
    fn start_of_day(self, day: u8) -> i64 {
        self.0.midnight().assume_utc().unix_timestamp() * 1000 + i64::from(day) * DAY_MILLIS
    }
}

/// Kept unrounded, so that many short runs add up truly.
#[derive(Default, Clone, Copy)]
struct Tally {
    millis: u128,
    paused_millis: u128,
    micro_millis: u128,
}

fn nearest(amount: u128, unit: u128) -> u64 {
    u64::try_from((amount + unit / 2) / unit).unwrap_or(u64::MAX)
}

impl Tally {
    fn add(&mut self, millis: u128, run: &Run) {
        *if run.paused { &mut self.paused_millis } else { &mut self.millis } += millis;
        self.micro_millis += millis * u128::from(run.micros_per_hour);
    }

    fn rounded(self) -> DayUsage {
        DayUsage {
            running_seconds: nearest(self.millis, 1000),
            cost_micros: nearest(self.micro_millis, 3_600_000),
        }
    }
}

#[derive(Clone)]
pub struct Metering {
    pub(crate) authz: Authz,
    pub(crate) store: Store,
    pub(crate) supervisor: Supervisor,
}

impl Metering {
    pub async fn usage(&self, actor: &Actor, query: UsageQuery) -> Result<Usage> {
        self.authz.permit(actor, Operation::ReadUsage).await?;
        let month = Month::parse(query.month.as_deref())?;
        let (start, end) = (month.start_of_day(0).into(), month.start_of_day(month.days()).into());
        let mut runs = store::usage::runs_between(&mut self.store.read(), &actor.org, start, end).await?;
        runs.retain(|run| query.label.as_ref().is_none_or(|selector| selector.selects(&run.labels)));
        let (mut sandboxes, days) = tally(month, runs);
        let held = store::checkpoints::held(&mut self.store.read(), &actor.org).await?;
        let held: BTreeMap<_, _> = held
            .into_iter()
            .map(|held| (held.sandbox_id, held.manual_bytes + held.automatic_bytes))
            .collect();
        for sandbox in &mut sandboxes {
            sandbox.checkpoint_bytes = held.get(&sandbox.sandbox_id).copied().unwrap_or(0);
        }
        Ok(Usage {
            month: format!("{}-{:02}", month.0.year(), u8::from(month.0.month())),
            currency: self.supervisor.prices.currency.clone(),
            running_seconds: sandboxes.iter().map(|sandbox| sandbox.running_seconds).sum(),
            cost_micros: sandboxes.iter().map(|sandbox| sandbox.cost_micros).sum(),
            sandboxes,
            days,
            prices: self.supervisor.prices.list(),
        })
    }
}

fn tally(month: Month, runs: Vec<Run>) -> (Vec<SandboxUsage>, Vec<DayUsage>) {
    let mut days = vec![Tally::default(); month.days().into()];
    let mut sandboxes: BTreeMap<SandboxId, (Tally, &Run)> = BTreeMap::new();
    for run in &runs {
        for (day, day_tally) in (0..).zip(&mut days) {
            let overlap =
                run.ended_at.min(month.start_of_day(day + 1)) - run.started_at.max(month.start_of_day(day));
            if let Ok(millis @ 1..) = u128::try_from(overlap) {
                day_tally.add(millis, run);
                sandboxes.entry(run.sandbox_id.clone()).or_insert((Tally::default(), run)).0.add(millis, run);
            }
        }
    }
    let usage = |(sandbox_id, (tally, run)): (SandboxId, (Tally, &Run))| {
        let DayUsage { running_seconds, cost_micros } = tally.rounded();
        let owner = Person { id: run.owner_id.clone(), name: run.owner_name.clone() };
        SandboxUsage {
            sandbox_id,
            name: run.name.clone(),
            owner,
            labels: run.labels.clone(),
            size: run.resources.name(),
            running_seconds,
            paused_seconds: nearest(tally.paused_millis, 1000),
            checkpoint_bytes: 0,
            cost_micros,
        }
    };
    let mut sandboxes: Vec<SandboxUsage> = sandboxes.into_iter().map(usage).collect();
    sandboxes.sort_by_key(|sandbox| std::cmp::Reverse((sandbox.cost_micros, sandbox.running_seconds)));
    (sandboxes, days.into_iter().map(Tally::rounded).collect())
}

/// One row for each sandbox.
pub fn usage_csv(usage: &Usage) -> Result<Vec<u8>> {
    use crate::spreadsheet::{self, text_cell};
    let header = [
        "month",
        "sandbox_id",
        "name",
        "owner",
        "size",
        "running_seconds",
        "cost",
        "currency",
        "paused_seconds",
        "labels",
        "checkpoint_bytes",
    ];
    let rows = usage.sandboxes.iter().map(|sandbox| {
        [
            usage.month.clone(),
            sandbox.sandbox_id.to_string(),
            text_cell(&sandbox.name),
            text_cell(&sandbox.owner.name),
            sandbox.size.to_string(),
            sandbox.running_seconds.to_string(),
            format!("{}.{:06}", sandbox.cost_micros / 1_000_000, sandbox.cost_micros % 1_000_000),
            usage.currency.clone(),
            sandbox.paused_seconds.to_string(),
            text_cell(&pols_api::labels_in_words(&sandbox.labels)),
            sandbox.checkpoint_bytes.to_string(),
        ]
    });
    spreadsheet::rows(Some(header), rows)
}

#[cfg(test)]
mod tests {
    use pols_api::{Size, UserId};

    use super::*;

    const HOUR: i64 = 3_600_000;

    fn run(owner_name: &str, started_at: i64, ended_at: i64) -> Run {
        let (sandbox_id, owner_id) = (SandboxId::from_entropy([0; 12]), UserId::from_entropy([0; 12]));
        let (name, owner_name) = ("1e5".into(), owner_name.into());
        Run {
            sandbox_id,
            name,
            labels: [("-a".into(), "b".into())].into(),
            resources: Size::Small.resources(),
            paused: false,
            owner_id,
            owner_name,
            micros_per_hour: 20_000,
            started_at,
            ended_at,
        }
    }

    #[test]
    fn a_run_counts_only_where_it_lies_in_the_month() {
        let month = Month::parse(Some("2028-02")).unwrap();
        let (start, end) = (month.start_of_day(0), month.start_of_day(29));
        let (sandboxes, days) =
            tally(month, vec![run("a", start - HOUR, start + 25 * HOUR), run("a", end - 1500, end + HOUR)]);
        let seconds: Vec<u64> = days.iter().map(|day| day.running_seconds).collect();
        assert_eq!((seconds.len(), &seconds[..3], seconds[28]), (29, &[86_400, 3600, 0][..], 2));
        assert_eq!((sandboxes[0].running_seconds, sandboxes[0].cost_micros), (90_002, 500_008));
    }

    #[test]
    fn names_stay_text_in_a_spreadsheet() {
        let month = Month::parse(Some("2030-01")).unwrap();
        let start = month.start_of_day(0);
        let (sandboxes, days) = tally(month, vec![run("=SUM(1,\"2\")", start, start + HOUR)]);
        let (month, currency) = ("2030-01".into(), "EUR".into());
        let usage =
            Usage { month, currency, running_seconds: 0, cost_micros: 0, sandboxes, days, prices: vec![] };
        let csv = String::from_utf8(usage_csv(&usage).unwrap()).unwrap();
        assert_eq!(
            csv.lines().nth(1).unwrap(),
            r#"2030-01,sbx-000000000000,'1e5,"'=SUM(1,""2"")",small,3600,0.020000,EUR,0,'-a=b,0"#
        );
    }
}
