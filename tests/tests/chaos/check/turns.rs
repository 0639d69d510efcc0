//! One turn at a time, by one holder, until it ends.

use std::collections::{HashMap, HashSet};

use super::{Checker, Rule};
use crate::chaos::{
    record::{ModelCall, Ms, Run, Span},
    schedule::Fault,
};

/// A request that was on its way, or a command that was starting, when its run ended.
const IN_FLIGHT: Ms = 1000;
/// A reset ends a run under its holder, who may hear of that only at its next sweep.
const NEXT_SWEEP: Ms = 2000;
/// How long a pod may take to find out what happened while it was isolated.
const CATCH_UP: Ms = 5000;
const MAX_RESUMES: i64 = 2;

impl Checker<'_> {
    pub(super) fn turns(&mut self) {
        self.one_at_a_time();
        self.written_by_the_holder();
        self.aborts_are_obeyed();
        self.tools_run_once();
        for run in &self.record.runs {
            self.ends_for_a_reason(run);
        }
        for call in &self.record.model_calls {
            self.starts_in_time(
                call,
                Some(&call.pod),
                call.span.from,
                &format!("model call #{}", call.number),
            );
        }
    }

    fn one_at_a_time(&mut self) {
        let mut last: HashMap<_, &Run> = HashMap::new();
        for run in &self.record.runs {
            let Some(started) = run.started else { continue };
            if let Some(last) = last.insert(&run.session, run)
                && last.ended.is_none_or(|ended| started < ended)
            {
                let what = format!("{} started before {} had ended", run.id, last.id);
                self.report(Rule::OneTurnAtATime, &run.session, started, what);
            }
        }
        for entry in self.record.entries.iter().filter(|it| it.input.is_none()) {
            let turn = self.index.turns.get(&*entry.id).map(|run| &run.id);
            if entry.run.is_some() && entry.run.as_ref() != turn {
                let what = format!("{entry:?} is within the turn of {turn:?}");
                self.report(Rule::OneTurnAtATime, &entry.session, entry.at, what);
            }
        }
    }

    /// Once another pod has asked the model for a run, the earlier pod's answer is void.
    fn written_by_the_holder(&mut self) {
        let mut stored = HashSet::new();
        for entry in &self.record.entries {
            let Some(call) = entry
                .model_call
                .and_then(|it| self.record.model_calls.get(it))
            else {
                continue;
            };
            let run = self
                .index
                .run_of(call)
                .filter(|run| entry.run.as_ref() == Some(&run.id));
            let (Some(run), true) = (run, stored.insert(call.number)) else {
                let what = format!("{entry:?} is a second copy, or answers another run");
                self.report(Rule::OnlyTheHolderWrites, &entry.session, entry.at, what);
                continue;
            };
            let successor = self.index.calls_of(run).iter().find(|later| {
                later.pod != call.pod
                    && Span::new(call.span.from + IN_FLIGHT, entry.at).contains(later.span.from)
                    && !self.was_isolated(Some(&later.pod), later.span.from)
            });
            if let Some(successor) = successor {
                let what = format!("the answer to {call:?} was stored after {successor:?} began");
                self.report(Rule::OnlyTheHolderWrites, &entry.session, entry.at, what);
            }
        }
    }

    fn aborts_are_obeyed(&mut self) {
        for abort in &self.record.operations {
            for id in abort.done().iter().flat_map(|done| &done.aborted) {
                let state = self.index.runs.get(&**id).map(|run| &*run.state);
                if state != Some("aborted") {
                    let what = format!("{} aborted {id}, which ended as {state:?}", abort.id);
                    self.report(Rule::AbortIsAnOrder, &abort.session, abort.span.from, what);
                }
            }
        }
    }

    fn tools_run_once(&mut self) {
        let calls = self.record.entries.iter().flat_map(|it| &it.tool_calls);
        let mut unspent: HashSet<_> = calls.collect();
        for tool in &self.record.tool_runs {
            if !unspent.remove(&tool.id) {
                let what = format!("{tool:?} ran twice, or without being stored");
                self.report_anywhere(Rule::ToolsRunOnce, what);
            }
            if let Some(call) = self.record.model_calls.get(tool.model_call) {
                // An approved call runs on whichever pod got the last answer.
                let was_asked = self.record.answers.iter().any(|it| it.call == tool.id);
                self.starts_in_time(call, (!was_asked).then_some(&call.pod), tool.at, &tool.id);
            }
        }
    }

    fn ends_for_a_reason(&mut self, run: &Run) {
        let Some(ended) = run.ended else {
            let what = format!("{run:?} never ended");
            return self.report(Rule::EveryRunEnds, &run.session, run.accepted, what);
        };
        if run.state != "error" {
            return;
        }
        let model_failed = self.index.calls_of(run).iter().any(|call| call.failed);
        let life = Span::new(run.accepted, ended);
        let outlived_pods =
            run.resumes >= MAX_RESUMES && self.record.struck(life, None, Fault::harms);
        if !model_failed && !outlived_pods {
            self.report(
                Rule::ErrorsHaveACause,
                &run.session,
                ended,
                format!("{run:?}"),
            );
        }
    }

    /// `work` began `at` this time, on `pod` if that is known, as the model call or on its behalf.
    fn starts_in_time(&mut self, call: &ModelCall, pod: Option<&str>, at: Ms, work: &str) {
        let Some(run) = self.index.run_of(call) else {
            let what = format!("{call:?} belongs to no stored run");
            return self.report_anywhere(Rule::AcknowledgedIsStored, what);
        };
        let allowance = IN_FLIGHT + if run.cause == "reset" { NEXT_SWEEP } else { 0 };
        if run.ended.is_some_and(|ended| at > ended + allowance) && !self.was_isolated(pod, at) {
            let what = format!("{work} began at {at} on {pod:?}, after the end of {run:?}");
            self.report(Rule::NothingStartsAfterTheEnd, &run.session, at, what);
        }
    }

    /// Such a pod may start what it had decided on before. It can store none of it.
    fn was_isolated(&self, pod: Option<&str>, at: Ms) -> bool {
        let lately = Span::new(at - CATCH_UP, at);
        self.record.struck(lately, pod, Fault::isolates)
    }
}
