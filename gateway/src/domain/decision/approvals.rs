//! Reading and resolving a run's approvals within a decision.

use serde_json::json;

use super::{Decided, Decision, Lookup, Undecided};
use crate::domain::{Approval, Caller, Fact, Resolution, Run, Verdict};
use crate::transcript::Content;

impl Decision<'_> {
    /// The approvals of the run's last wait that match `is_wanted`, as this decision has left them.
    pub(in crate::domain) fn approvals(
        &self,
        run: &Run,
        is_wanted: impl Fn(&Approval) -> bool,
    ) -> Decided<Vec<Approval>> {
        if run.waits.count == 0 {
            return Ok(Vec::new());
        }
        let needs = Undecided::Needs(Lookup::Approvals(run.row, run.waits.count));
        let stored = self.lookups.approvals.as_ref().ok_or(needs)?;
        let current = stored.iter().map(|stored| {
            let mut changed = self.changes.approvals.iter();
            changed.find(|it| it.id == stored.id).unwrap_or(stored)
        });
        Ok(current.filter(|it| is_wanted(it)).cloned().collect())
    }

    pub(in crate::domain) fn store_approval(&mut self, approval: Approval) {
        self.changes.approvals.retain(|it| it.id != approval.id);
        self.changes.approvals.push(approval);
    }

    /// Records the verdict. If it is a refusal, that is the call's result.
    pub(in crate::domain) fn resolve(&mut self, approval: Approval, verdict: Verdict, by: &Caller) {
        let approval = self.record_verdict(approval, verdict, by);
        if let Some(result) = approval.refusal() {
            self.append_new(Some(&approval.run_id), Content::ToolResult(result));
        }
    }

    /// Refuses each call of the run that has not started, even if it is allowed.
    pub(in crate::domain) fn withdraw_approvals(&mut self, run: &Run) -> Decided<()> {
        let gateway = Caller::gateway(self.session().key.tenant.clone());
        for approval in self.approvals(run, Approval::is_open)? {
            self.resolve(approval, Verdict::Withdrawn, &gateway);
        }
        Ok(())
    }

    /// The same where no entry may be added.
    pub(super) fn withdraw_approvals_without_results(&mut self, run: &Run) -> Decided<()> {
        let gateway = Caller::gateway(self.session().key.tenant.clone());
        for approval in self.approvals(run, Approval::is_open)? {
            self.record_verdict(approval, Verdict::Withdrawn, &gateway);
        }
        Ok(())
    }

    fn record_verdict(
        &mut self,
        mut approval: Approval,
        verdict: Verdict,
        by: &Caller,
    ) -> Approval {
        if approval.resolution.is_none() {
            let approval_id = approval.id.clone();
            self.changes.facts.push(Fact::Resolved { approval_id });
        }
        approval.resolution = Some(Resolution {
            verdict,
            by: by.name.clone(),
            at: self.context.now,
        });
        let details = json!({
            "approvalId": approval.id, "runId": approval.run_id, "tool": approval.question.tool, "decision": verdict,
        });
        self.audit(by, "approval", details);
        self.store_approval(approval.clone());
        approval
    }
}
