//! A call runs only once it is approved, and what it has written is there.

use std::collections::HashMap;

use super::{Checker, Rule};
use crate::chaos::record::ASKED_TENANTS;

impl Checker<'_> {
    pub(super) fn calls(&mut self) {
        let record = self.record;
        let calls = record.entries.iter().flat_map(|entry| {
            entry
                .tool_calls
                .iter()
                .map(|id| (id, &*entry.session.tenant))
        });
        let tenant_of: HashMap<_, _> = calls.collect();
        let mut acknowledged = HashMap::new();
        for answer in record.answers.iter().filter(|it| it.is_acknowledged) {
            if *acknowledged.entry(&answer.call).or_insert(answer.allows) != answer.allows {
                self.report_anywhere(
                    Rule::OneAnswerCounts,
                    format!("{} was both allowed and denied", answer.call),
                );
            }
        }
        for tool in &record.tool_runs {
            // A command that was killed before it had read the clock has the time 0.
            let mut answers = record.answers.iter();
            let was_allowed = answers
                .any(|it| it.call == tool.id && it.allows && (it.sent <= tool.at || tool.at == 0));
            let asks = tenant_of
                .get(&tool.id)
                .is_some_and(|it| ASKED_TENANTS.contains(it));
            if asks && (!was_allowed || acknowledged.get(&tool.id) == Some(&false)) {
                self.report_anywhere(
                    Rule::OnlyApprovedCallsRun,
                    format!("{tool:?} ran unapproved"),
                );
            }
        }
        for file in &record.files {
            if tenant_of.get(&file.path) != Some(&&*file.tenant) || file.text != file.path {
                self.report_anywhere(
                    Rule::WritesAreKept,
                    format!("{file:?} is not what a call of its tenant wrote"),
                );
            }
        }
        let succeeded = record.entries.iter().filter_map(|it| it.succeeded.as_ref());
        for id in succeeded {
            if record.files.iter().all(|file| file.path != *id) {
                self.report_anywhere(
                    Rule::WritesAreKept,
                    format!("{id} succeeded, and its file is missing"),
                );
            }
        }
    }
}
