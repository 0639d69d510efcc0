//! Every acknowledged send and inject is there once, in order.

use std::collections::{HashMap, HashSet};

use super::{Checker, Rule};
use crate::chaos::{
    index::Input,
    record::{Kind, Ms, Outcome},
};

impl Checker<'_> {
    pub(super) fn inputs(&mut self) {
        for input in self.index.inputs.values() {
            self.stored_once(input);
        }
        self.accepted_in_order();
        self.stored_in_order();
        self.hidden_only_by_rewinds();
    }

    fn stored_once(&mut self, input: &Input<'_>) {
        let Input {
            first,
            starts,
            entries,
            runs,
            ..
        } = input;
        let mut report = |rule, what: &str| {
            let (id, entries, runs) = (&first.id, entries.len(), runs.len());
            let what = format!("{id} {what}: {starts} starts, {runs} runs, {entries} entries");
            self.report(rule, &first.session, first.span.from, what);
        };
        if *starts > 1 || entries.len() > 1 || runs.len() > 1 {
            report(Rule::OneKeyOneRun, "took effect more than once");
        }
        let was_cancelled = runs
            .iter()
            .any(|run| run.started.is_none() && run.state == "aborted");
        let is_stored =
            (was_cancelled || !entries.is_empty()) && !(first.is_send() && runs.is_empty());
        if input.acknowledged.is_some() && !is_stored {
            report(Rule::AcknowledgedIsStored, "is lost");
        }
        if first.kind == Kind::LastSend && !runs.iter().any(|run| run.state == "final") {
            report(Rule::SessionsStayUsable, "was not answered");
        }
    }

    /// A send that was acknowledged before another was made is ahead of it in the queue.
    fn accepted_in_order(&mut self) {
        let mut latest_made: HashMap<_, Ms> = HashMap::new();
        for run in &self.record.runs {
            let Some(input) = self.index.inputs.get(&*run.id) else {
                continue;
            };
            let latest = latest_made.entry(&run.session).or_default();
            if input.acknowledged.is_some_and(|at| at < *latest) {
                let what = format!("{} is behind a send made after its acknowledgement", run.id);
                self.report(Rule::InOrder, &run.session, run.accepted, what);
            }
            *latest = input.first.span.from.max(*latest);
        }
    }

    /// Sends reach the transcript in the order accepted. An inject is there when it is
    /// acknowledged, so it may overtake a waiting send, and nothing made later overtakes it.
    fn stored_in_order(&mut self) {
        // By entry: the last run, and the latest time that an input was made, on the path to it.
        let mut paths: HashMap<&str, (i64, Ms)> = HashMap::new();
        for entry in &self.record.entries {
            let parent = entry.parent.as_ref().and_then(|id| paths.get(&**id));
            let (mut last_place, mut latest_made) = parent.copied().unwrap_or_default();
            if let Some(input) = entry
                .input
                .as_ref()
                .and_then(|id| self.index.inputs.get(&**id))
            {
                let run = input.runs.iter().find(|run| run.input_entry == entry.id);
                let is_overtaken = run.is_some_and(|run| run.place < last_place)
                    || !input.first.is_send()
                        && input.acknowledged.is_some_and(|at| at < latest_made);
                if is_overtaken {
                    let what = format!("{} is stored behind a later input", input.first.id);
                    self.report(Rule::InOrder, &entry.session, entry.at, what);
                }
                last_place = run.map_or(last_place, |run| run.place);
                latest_made = latest_made.max(input.first.span.from);
            }
            paths.insert(&entry.id, (last_place, latest_made));
        }
    }

    fn hidden_only_by_rewinds(&mut self) {
        let rewinds = self
            .record
            .operations
            .iter()
            .filter_map(|it| match &it.kind {
                Kind::Rewind { entry } if !matches!(it.outcome, Outcome::Refused(_)) => Some(entry),
                _ => None,
            });
        let rewound: HashSet<_> = rewinds.collect();
        for entry in &self.record.entries {
            let parent = entry
                .parent
                .as_ref()
                .map(|id| self.index.entries.get(&**id));
            let leaves_the_path = !entry.active && parent.flatten().is_none_or(|it| it.active);
            if matches!(parent, Some(None)) || leaves_the_path && !rewound.contains(&entry.id) {
                let what = format!("{entry:?} is off the transcript, and nobody rewound to it");
                self.report(Rule::AcknowledgedIsStored, &entry.session, entry.at, what);
            }
        }
    }
}
