//! Holds a record against the promises. It is pure: a record in, violations out.

mod calls;
mod followers;
mod inputs;
#[cfg(test)]
mod tests;
mod turns;

use super::{
    index::Index,
    record::{Ms, Record, Session},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    AcknowledgedIsStored,
    OneKeyOneRun,
    InOrder,
    OneTurnAtATime,
    OnlyTheHolderWrites,
    EveryRunEnds,
    ErrorsHaveACause,
    AbortIsAnOrder,
    NothingStartsAfterTheEnd,
    ToolsRunOnce,
    OnlyApprovedCallsRun,
    OneAnswerCounts,
    WritesAreKept,
    FollowersGetOneEnding,
    ShownEqualsStored,
    TenantsAreApart,
    SessionsStayUsable,
    SocketsStayOpen,
    PodsStayUp,
}

#[derive(Debug)]
pub struct Violation {
    pub rule: Rule,
    /// The session, and the time around which its history matters.
    pub place: Option<(Session, Ms)>,
    pub what: String,
}

struct Checker<'a> {
    record: &'a Record,
    index: &'a Index<'a>,
    violations: Vec<Violation>,
}

pub fn check(record: &Record) -> Vec<Violation> {
    let mut checker = Checker {
        record,
        index: &Index::new(record),
        violations: Vec::new(),
    };
    checker.inputs();
    checker.turns();
    checker.calls();
    checker.followers();
    checker.tenants();
    for crash in &record.crashes {
        checker.report_anywhere(Rule::PodsStayUp, crash.clone());
    }
    checker.violations
}

impl Checker<'_> {
    fn tenants(&mut self) {
        for ((tenant, named), text) in &self.record.sights {
            if tenant != named {
                self.report_anywhere(
                    Rule::TenantsAreApart,
                    format!("{tenant} was shown {text:?}"),
                );
            }
        }
        for entry in &self.record.entries {
            let input = entry
                .input
                .as_ref()
                .and_then(|id| self.index.inputs.get(&**id));
            if entry.input.is_some() && input.is_none_or(|it| it.first.session != entry.session) {
                let what = format!("{entry:?} was not sent to this session");
                self.report(Rule::TenantsAreApart, &entry.session, entry.at, what);
            }
        }
    }

    fn report(&mut self, rule: Rule, session: &Session, at: Ms, what: String) {
        let place = Some((session.clone(), at));
        self.violations.push(Violation { rule, place, what });
    }

    fn report_anywhere(&mut self, rule: Rule, what: String) {
        let place = None;
        self.violations.push(Violation { rule, place, what });
    }
}
