//! Turns ordered commits and pieces of text into events, and hands each to its followers.

use std::sync::Arc;

use super::live_text::LiveRuns;
use super::{Event, Follower, Followers, RunEnd, SessionChange, Shared, Update};
use crate::cluster::{Bus, TextPiece, Topic};
use crate::domain::{Commit, Fact};
use crate::transcript::{ANSWER_SEPARATOR, Content, Entry, ShownMessage};

pub struct Dispatcher {
    pub bus: Arc<Bus>,
    pub followers: Arc<Followers>,
    /// This is empty between events, and is kept only for its allocation.
    pub shared: Shared,
}

impl Dispatcher {
    pub fn text(&mut self, runs: &mut LiveRuns, piece: &TextPiece) {
        if let Some(text) = runs.add(piece, &self.bus) {
            let tenant = Topic::Tenant(piece.key.tenant.clone());
            let followers = self.followers.of(tenant, Some(&piece.key));
            self.send(&followers, &Event::Text(text));
        }
    }

    pub fn commit(&mut self, runs: &mut LiveRuns, commit: &Commit) {
        let key = &commit.head.key;
        let [tenant, commits, _] = Topic::covering(key);
        let of_runs = &self.followers.of(tenant, Some(key));
        let of_messages = &self.followers.of(commits.clone(), Some(key));
        let of_commits = &self.followers.of(commits, None);
        let is_one_off = commit.session.as_ref().is_some_and(|it| it.details.one_off);
        let of_changes = if is_one_off {
            &[]
        } else {
            of_commits.as_slice()
        };
        let committed = |update| Event::Committed(commit, update);
        let changed = |change| committed(Update::SessionChanged(change));
        for fact in &commit.facts {
            match fact {
                Fact::Appended { entry_id } => {
                    let Some(entry) = commit.entry(entry_id) else {
                        continue;
                    };
                    for update in tool_updates(entry, runs.latest_seq()) {
                        self.send(of_runs, &committed(update));
                    }
                    self.send(of_messages, &committed(Update::MessageAppended(entry)));
                    let body = &entry.body;
                    if body.injected_by.is_some() || matches!(body.content, Content::Sent { .. }) {
                        self.send(of_runs, &committed(Update::Injected(entry)));
                    }
                }
                Fact::Started { run, run_id } => {
                    runs.start(*run);
                    self.send(of_runs, &committed(Update::RunStarted { run_id }));
                    self.send(of_changes, &changed(SessionChange::RunStarted { run_id }));
                }
                Fact::Ended {
                    run,
                    run_id,
                    attempt,
                    ending,
                } => {
                    let (live, outcome) = (runs.end(*run), &ending.outcome);
                    if !of_runs.is_empty() {
                        let answers = ending.answers.iter().filter_map(|id| commit.entry(id));
                        let reply = whole_reply(answers.clone());
                        let end = RunEnd {
                            run_row: *run,
                            run_id,
                            seq: TextPiece::ceiling_of(*attempt).max(1),
                            has_started: *attempt > 0,
                            outcome,
                            message: reply.as_ref().map(|(entry, shown)| entry.placed(shown)),
                            last_reply: match answers.clone().next_back().map(|it| &it.body.content)
                            {
                                Some(Content::Assistant(answer)) => Some(&answer.reply),
                                _ => None,
                            },
                        };
                        if let Some(text) = live.last_text(key, &end) {
                            self.send(of_runs, &Event::Text(text));
                        }
                        self.send(of_runs, &Event::Committed(commit, Update::RunEnded(end)));
                    }
                    self.send(
                        of_changes,
                        &changed(SessionChange::RunEnded { run_id, outcome }),
                    );
                }
                &Fact::Compacting {
                    ref run_id,
                    completed,
                } => self.send(
                    of_messages,
                    &committed(Update::Compaction { run_id, completed }),
                ),
                Fact::Changed { reason } => {
                    self.send(of_changes, &changed(SessionChange::Other { reason }))
                }
                Fact::Asked { approval_id } | Fact::Resolved { approval_id } => {
                    let Some(approval) = commit.approvals.iter().find(|it| it.id == *approval_id)
                    else {
                        continue;
                    };
                    let update = match fact {
                        Fact::Asked { .. } => Update::ApprovalAsked(approval),
                        _ => Update::ApprovalResolved(approval),
                    };
                    let mut all = [of_runs.as_slice(), of_commits].concat();
                    all.sort_by_key(|it| Arc::as_ptr(it).addr());
                    all.dedup_by_key(|it| Arc::as_ptr(it).addr());
                    self.send(&all, &committed(update));
                }
                Fact::Unknown => {}
            }
        }
    }

    pub fn send(&mut self, followers: &[Arc<dyn Follower>], event: &Event<'_>) {
        for follower in followers {
            follower.receive(event, &mut self.shared);
        }
        self.shared.clear();
    }
}

/// These come from commits, so a call that is not stored is never reported.
fn tool_updates(entry: &Entry, seq: i64) -> Vec<Update<'_>> {
    let run_id = entry.body.run_id.as_deref().unwrap_or_default();
    match &entry.body.content {
        Content::Assistant(answer) => (answer.reply.tool_calls.iter())
            .map(|call| Update::ToolCall { run_id, seq, call })
            .collect(),
        Content::ToolResult(result) => vec![Update::ToolResult {
            run_id,
            seq,
            result,
        }],
        _ => Vec::new(),
    }
}

/// The last of a run's answers that is shown, with the text of them all.
pub fn whole_reply<'a>(
    answers: impl Iterator<Item = &'a Entry>,
) -> Option<(&'a Entry, ShownMessage)> {
    let parts = answers.filter_map(|entry| Some((entry, ShownMessage::of(&entry.body)?)));
    let shown_parts = parts.filter(|(_, shown)| !shown.is_only_an_error());
    shown_parts.reduce(|(_, earlier), (entry, mut shown)| {
        shown.text = earlier.text + ANSWER_SEPARATOR + &shown.text;
        (entry, shown)
    })
}
