//! The result of a run, as a table for people and as JSON for programs.

use std::fmt::Write;
use std::process::ExitCode;

use comfy_table::Table;
use serde_json::json;

use crate::check::{Check, Findings, Share, Verdict};
use crate::history::History;
use crate::network::Party;
use crate::plan::{Engine, Kind};

#[derive(Debug)]
pub(crate) struct Outcome {
    /// What ran, in a few words.
    pub subject: String,
    pub engine: Engine,
    pub findings: Findings,
    /// The history for the timeline: of many seeds, the first that failed, or else the first.
    pub history: History,
    /// The command that gives that history, or with real processes, the same plan of faults.
    pub replay: String,
}

/// One line of the verdict table.
#[derive(Debug)]
pub(crate) struct Row {
    pub name: &'static str,
    pub promise: &'static str,
    pub result: String,
    pub example: Option<String>,
}

impl Outcome {
    pub(crate) fn verdict(&self) -> &'static str {
        match self.findings.verdict() {
            Verdict::Pass => "pass",
            Verdict::Fail => "fail",
            Verdict::Inconclusive => "inconclusive",
        }
    }

    pub(crate) fn exit_code(&self) -> ExitCode {
        match self.findings.verdict() {
            Verdict::Pass => ExitCode::SUCCESS,
            Verdict::Fail => ExitCode::FAILURE,
            Verdict::Inconclusive => ExitCode::from(3),
        }
    }

    /// The engine's kinds of fault that this run did not plan, or that touched nothing.
    fn untried(&self) -> Vec<Kind> {
        let fired = |kind: &Kind| self.findings.faults.get(kind).is_some_and(|it| it.fired > 0);
        self.engine.kinds().filter(|kind| !fired(kind)).collect()
    }

    /// What ran, and how much of the engine it used.
    pub(crate) fn headline(&self) -> String {
        let (all, untried) = (self.engine.kinds().count(), self.untried().len());
        format!("{}, {} of {all} kinds of fault", self.subject, all - untried)
    }

    pub(crate) fn figures(&self) -> [(String, &'static str); 9] {
        let findings = &self.findings;
        [
            (findings.ids, "IDs"),
            (findings.duplicates, "duplicates"),
            (findings.counter_values, "counter values"),
            (findings.restores, "restores"),
            (findings.leases, "leases"),
            (findings.adoptions, "adoptions"),
            (findings.handovers, "hand-overs"),
            (findings.faults_fired(), "faults fired"),
            (findings.power_cuts(), "power cuts"),
        ]
        .map(|(number, name)| (grouped(number), name))
    }

    pub(crate) fn rows(&self) -> Vec<Row> {
        let row = |(check, name, promise)| {
            let breach = self.findings.breaches.get(&check);
            let result = breach.map_or("ok".into(), |b| format!("FAILED ({})", grouped(b.count)));
            Row { name, promise, result, example: breach.map(|breach| breach.first.clone()) }
        };
        let made = Check::ALL.into_iter().filter(|(check, ..)| check.is_made_by(self.engine));
        made.map(row).collect()
    }

    /// A header, and a row for each language; nothing for a run with no driver.
    pub(crate) fn languages(&self) -> Vec<Vec<String>> {
        let headings = Share::default().figures().map(|(_, name)| name);
        let header = ["language", "agents"].into_iter().chain(headings).map(str::to_uppercase);
        let rows = self.findings.languages.iter().map(|(name, share)| {
            let slots = self.history.languages.slots(name);
            let agents: Vec<_> = slots.map(|slot| Party::Agent(slot).to_string()).collect();
            let figures = share.figures().map(|(number, _)| grouped(number));
            [name.clone(), agents.join(" ")].into_iter().chain(figures).collect()
        });
        let header = (!self.findings.languages.is_empty()).then(|| header.collect());
        header.into_iter().chain(rows).collect()
    }

    pub(crate) fn text(&self) -> String {
        let mut table = Table::new();
        table.load_style(comfy_table::presets::NOTHING).set_header(["CHECK", "RESULT", "PROMISE"]);
        let mut notes = String::new();
        let mut languages = Table::new();
        languages.load_style(comfy_table::presets::NOTHING).add_rows(self.languages());
        if !languages.is_empty() {
            let _ = writeln!(notes, "{}\n", languages.trim_fmt());
        }
        for Row { name, promise, result, example } in self.rows() {
            table.add_row([name, &result, promise]);
            if let Some(example) = example {
                let _ = writeln!(notes, "{name}: {example}");
            }
        }
        let untried: Vec<_> = self.untried().iter().map(Kind::to_string).collect();
        if !untried.is_empty() && self.findings.verdict() == Verdict::Pass {
            let _ = writeln!(notes, "not tried: {}", untried.join(", "));
        }
        match self.findings.verdict() {
            Verdict::Pass if self.findings.unpreventable == 0 => {}
            Verdict::Pass => {
                let count = grouped(self.findings.unpreventable);
                notes += &format!(
                    "{count} IDs repeated where no rule can prevent it: inside a clone's running \
                     window, or before a cluster had evidence of a lost history\n"
                );
            }
            Verdict::Fail => notes += &format!("replay: {}\n", self.replay),
            Verdict::Inconclusive => {
                notes += &format!("{}: run for longer\n", self.findings.doubts().join("; "));
            }
        }
        format!(
            "{}\n\n{notes}{}: {}\n{}\n",
            table.trim_fmt(),
            self.verdict(),
            self.headline(),
            self.figures().map(|(number, name)| format!("{number} {name}")).join(", "),
        )
    }

    pub(crate) fn json(&self) -> serde_json::Value {
        let findings = &self.findings;
        json!({
            "verdict": self.verdict(),
            "ids": findings.ids,
            "fast_path_ids": findings.fast_ids,
            "duplicates": findings.duplicates,
            "unpreventable_duplicates": findings.unpreventable,
            "counter_values": findings.counter_values,
            "unpreventable_counter_repeats": findings.unpreventable_values,
            "forks": findings.forks,
            "restores": findings.restores,
            "leases": findings.leases,
            "adoptions": findings.adoptions,
            "alarms": findings.alarms,
            "handovers": findings.handovers,
            "faults": findings.faults_fired(),
            "power_cuts": findings.power_cuts(),
            "power_cuts_that_lost_writes": findings.lossy_power_cuts,
            "longest_wait_ms": Check::Available
                .is_made_by(self.engine)
                .then_some(findings.longest_wait.as_millis() as u64),
            "kinds": self.engine.kinds().count(),
            "kinds_fired": self.engine.kinds().count() - self.untried().len(),
            "kinds_untried": self.untried(),
            "faults_by_kind": findings.faults,
            "languages": findings.languages,
            "failed_checks": findings.breaches,
            "doubts": findings.doubts(),
            "replay": self.replay,
        })
    }
}

/// `1234567` as `1,234,567`.
pub(crate) fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
