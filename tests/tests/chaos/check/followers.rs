//! What clients are shown is what is stored, once.

use std::collections::{HashMap, HashSet};

use super::{Checker, Rule};
use crate::chaos::record::{Connection, Ending, Ms, Run, Span};

/// How late a client may notice that its pod has gone.
const NOTICE: Ms = 5000;

impl Checker<'_> {
    pub(super) fn followers(&mut self) {
        for connection in &self.record.connections {
            self.one_ending_each(connection);
            self.stays_open(connection);
            for ending in &connection.endings {
                self.ending_is_the_stored_one(ending);
            }
        }
        for read in &self.record.operations {
            for (id, text) in read.done().iter().flat_map(|done| &done.replies) {
                let stored = self.index.entries.get(&**id).map(|entry| &entry.text);
                if stored != Some(text) {
                    let what = format!("history showed {text:?} for {id}, which is {stored:?}");
                    self.report(Rule::ShownEqualsStored, &read.session, read.span.to, what);
                }
            }
        }
    }

    /// A connection is owed the ending of each run accepted after it opened: at the latest when
    /// it is told a later ending in that session or, if it is never closed, by the end.
    fn one_ending_each(&mut self, connection: &Connection) {
        let Connection {
            tenant,
            pod,
            opened,
            ..
        } = connection;
        let (mut seen, mut told_up_to) = (HashSet::new(), HashMap::new());
        let runs = connection
            .endings
            .iter()
            .filter_map(|it| self.index.runs.get(&*it.run));
        for run in runs {
            let latest = told_up_to.entry(&run.session).or_insert(run.ended);
            if !seen.insert(&run.id) || run.ended < *latest {
                let what = format!(
                    "a client of {pod} was told the end of {} twice, or out of order",
                    run.id
                );
                self.report(
                    Rule::FollowersGetOneEnding,
                    &run.session,
                    run.accepted,
                    what,
                );
            }
            *latest = run.ended.max(*latest);
        }
        let life = Span::new(opened + 1, connection.closed.unwrap_or(Ms::MAX));
        let is_owed = |run: &&Run| {
            life.contains(run.accepted)
                && run.session.tenant == *tenant
                && run.ended.is_some()
                && (connection.closed.is_none() || told_up_to.get(&run.session) > Some(&run.ended))
        };
        for run in self.record.runs.iter().filter(is_owed) {
            if !seen.contains(&run.id) {
                let what = format!("a client of {pod} since {opened} missed the end of {run:?}");
                self.report(
                    Rule::FollowersGetOneEnding,
                    &run.session,
                    run.accepted,
                    what,
                );
            }
        }
    }

    fn ending_is_the_stored_one(&mut self, ending: &Ending) {
        let Some(run) = self.index.runs.get(&*ending.run) else {
            return self.report_anywhere(Rule::ShownEqualsStored, format!("{ending:?} has no run"));
        };
        let answers = run.answers.iter().map(|id| self.index.entries.get(&**id));
        let mut texts: Vec<_> = answers
            .map(|it| it.map_or("(missing)", |it| &*it.text))
            .collect();
        texts.retain(|text| !text.is_empty());
        let is_empty_reply = run.state == "final" && run.started.is_some() && texts.is_empty();
        if ending.state != run.state || ending.text != texts.join("\n\n") || is_empty_reply {
            let what = format!("{ending:?} is stored as {} with {texts:?}", run.state);
            self.report(Rule::ShownEqualsStored, &run.session, ending.at, what);
        }
    }

    fn stays_open(&mut self, connection: &Connection) {
        let Some(at) = connection.closed.filter(|_| connection.dropped) else {
            return;
        };
        let (lately, pod) = (Span::new(at - NOTICE, at), &connection.pod);
        if !self
            .record
            .struck(lately, Some(pod), |fault| fault.kills() || fault.drains())
        {
            let what = format!("{pod} dropped a client at {at}, and was not being ended");
            self.report_anywhere(Rule::SocketsStayOpen, what);
        }
    }
}
