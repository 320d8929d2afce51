//! Requests and answers as lines of text, with the tag left off. Nothing that a driver says is
//! trusted: an answer must fit its request exactly.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};

use super::clock::Setting;
use crate::POOL;
use crate::cluster::client::Terms;
use crate::history::Activity;
use crate::ids::Run;

/// In a run with TLS, these variables name a driver's files.
pub(super) const CA_FILE: &str = "DRIVER_CA_FILE";
pub(super) const TOKEN_FILE: &str = "DRIVER_TOKEN_FILE";

/// Why a mint can fail, and what that shows of the agent.
const CAUSES: [(&str, Option<Activity>); 6] = [
    ("no_lease", Some(Activity::Waiting)),
    ("lease_expired", Some(Activity::LeaseLost)),
    ("lease_lost", Some(Activity::LeaseLost)),
    ("clock_behind", Some(Activity::ClockBehind)),
    ("tick_used_up", None),
    ("shut_down", Some(Activity::Gone)),
];

#[derive(Debug)]
pub(super) enum Request<'a> {
    Clock(Setting),
    Connect {
        terms: &'a Terms<'a>,
        system_clock: bool,
    },
    /// So many IDs, one call for each.
    Next(u64),
    /// So many IDs, in one call.
    Batch(u64),
    /// So many values of a counter.
    Values(&'a str, u64),
    Close,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Answer {
    /// IDs or values, in the order that the agent gave them.
    pub runs: Vec<Run>,
    pub halt: Option<Activity>,
}

/// How far an agent's `close` has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Open,
    Closing,
    Closed,
}

impl Answer {
    /// Refuses an answer that no agent could give, between these two stages.
    pub(super) fn at(self, asked: Stage, answered: Stage) -> Result<Self> {
        let is_gone = self.halt == Some(Activity::Gone);
        ensure!(!is_gone || answered != Stage::Open, "nobody has closed the agent");
        ensure!(self.runs.is_empty() || asked != Stage::Closed, "the agent was closed by then");
        Ok(self)
    }
}

impl fmt::Display for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Clock(Setting { from, to, rate }) => write!(f, "clock {from} {to} {rate}"),
            Self::Connect { terms: Terms { id, endpoints, workers, ttl, .. }, system_clock } => {
                let clock = if *system_clock { "system" } else { "set" };
                let ttl = ttl.unwrap_or_default().as_millis();
                write!(f, "connect {POOL} {id} {workers} {ttl} {clock} {}", endpoints.join(" "))
            }
            Self::Next(count) => write!(f, "next {count}"),
            Self::Batch(count) => write!(f, "batch {count}"),
            Self::Values(name, count) => write!(f, "values {name} {count}"),
            Self::Close => write!(f, "close"),
        }
    }
}

impl Request<'_> {
    pub(super) fn read_answer(&self, line: &str) -> Result<Answer> {
        let mut words = line.split_ascii_whitespace();
        let status = words.next().context("it has no status")?;
        let cause = CAUSES.into_iter().find(|(name, _)| *name == status);
        let halt = match (self, status, cause) {
            (_, "ok", _) | (Self::Values(..), "none", _) => None,
            (Self::Next(_) | Self::Batch(_), _, Some((_, halt))) => halt,
            _ => bail!("this request has no such status"),
        };
        let runs: Vec<_> = words
            .map(|word| read_run(word).context("a run is not FIRST-LAST, with FIRST <= LAST"))
            .collect::<Result<_>>()?;
        let given: u128 = runs.iter().map(|run| u128::from(run.count())).sum();
        let wanted = match *self {
            Self::Next(count) | Self::Batch(count) | Self::Values(_, count) => count.into(),
            Self::Clock(_) | Self::Connect { .. } | Self::Close => 0,
        };
        match status {
            "ok" => ensure!(given == wanted, "it has {given} numbers, and not {wanted}"),
            _ => ensure!(given < wanted, "it has {given} numbers, too many for a failure"),
        }
        Ok(Answer { runs, halt })
    }
}

/// Every ID and every value fits a signed 64-bit integer.
fn read_run(word: &str) -> Option<Run> {
    let number = |text: &str| u64::try_from(text.parse::<i64>().ok()?).ok();
    let (first, last) = word.split_once('-')?;
    Some(Run { first: number(first)?, last: number(last)? }).filter(|run| run.first <= run.last)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::agent_id::AgentId;

    #[test]
    fn requests_are_written_as_the_manual_shows_them() {
        let (id, endpoints) =
            (AgentId { slot: 1, life: 0 }, ["http://a", "http://b"].map(Into::into));
        let ttl = Some(Duration::from_secs(1));
        let terms = Terms { id, endpoints: &endpoints, workers: 2, ttl, load: 1 };
        let manual = include_str!("../../../../docs/chaos-drivers.md");
        for request in [
            Request::Clock(Setting { to: -35, ..Setting::TRUE }),
            Request::Connect { terms: &terms, system_clock: false },
            Request::Next(3),
            Request::Batch(600),
            Request::Values("orders", 2),
            Request::Close,
        ] {
            assert!(manual.contains(&format!(" {request}\n")), "{request}");
        }
        assert!(CAUSES.iter().all(|(cause, _)| manual.contains(&format!("`{cause}`"))));
    }

    #[test]
    fn an_answer_keeps_its_runs_as_they_came_even_if_they_repeat() {
        let answer = Request::Next(9).read_answer("lease_lost 7-9 7-7\r").unwrap();
        let runs = vec![Run { first: 7, last: 9 }, Run { first: 7, last: 7 }];
        assert_eq!(answer, Answer { runs, halt: Some(Activity::LeaseLost) });
        assert_eq!(Request::Values("a", 2).read_answer("none 5-5").unwrap().runs.len(), 1);
    }

    #[test]
    fn an_agent_shuts_down_only_when_told_and_then_gives_nothing_more() {
        use Stage::*;
        let fits = |line, asked, answered| {
            Request::Next(2).read_answer(line).unwrap().at(asked, answered).is_ok()
        };
        assert!(!fits("shut_down", Open, Open) && fits("shut_down 1-1", Open, Closing));
        assert!(!fits("ok 1-2", Closed, Closed) && fits("ok 1-2", Closing, Closed));
    }

    #[test]
    fn an_answer_that_does_not_fit_its_request_is_refused() {
        for (request, line, cause) in [
            (Request::Close, "", "no status"),
            (Request::Close, "shut_down", "no such status"),
            (Request::Close, "ok 1-1", "1 numbers, and not 0"),
            (Request::Next(2), "none", "no such status"),
            (Request::Values("a", 1), "no_lease", "no such status"),
            (Request::Next(2), "ok 1-1", "1 numbers, and not 2"),
            (Request::Batch(2), "lease_lost 1-2", "too many"),
            (Request::Batch(2), "ok 2-1", "FIRST-LAST"),
            (Request::Batch(1), "ok 5", "FIRST-LAST"),
            (Request::Batch(1), "ok -1--1", "FIRST-LAST"),
            (Request::Batch(1), "ok 0-18446744073709551615", "FIRST-LAST"),
        ] {
            let error = request.read_answer(line).unwrap_err().to_string();
            assert!(error.contains(cause), "{line}: {error}");
        }
    }
}
