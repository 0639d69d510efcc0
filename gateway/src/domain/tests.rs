//! Seeded random commands against [`decide`], with a store in memory that checks every commit.

use std::collections::{HashMap, HashSet};

use claw_config::{QueueMode, TenantLimits};
use fastrand::Rng;

use super::commands::{
    self, AbortTarget, Accepted, Conclusion, Injection, SlashCommand, Step, Unconfirmed, WorkSoFar,
};
use super::*;
use crate::transcript::{AbortCause, Body, Content, Entry, Reply, ToolCall};

pub fn context(random: u128) -> Context<'static> {
    Context {
        now: 1,
        random,
        pod_for: &|_| Some("pod".to_owned()),
        pod_after_wait: &|_| Some("pod".to_owned()),
        limits: TenantLimits::default(),
        budgets_of: &|_| None,
        queue_mode: QueueMode::Followup,
        model_of: &|_, _| ModelInfo {
            reference: "model".to_owned(),
            takes_images: true,
            price: None,
        },
    }
}

pub fn caller(name: &str) -> Caller {
    let scope = Some(if name == "admin" {
        Scope::Admin
    } else {
        Scope::Write
    });
    Caller {
        name: name.into(),
        owner: name.into(),
        owns: Owns::Created,
        scope,
        ..Caller::default()
    }
}

struct Memory {
    state: SessionState,
    /// Every run, in the order accepted. Its row is its index plus one.
    runs: Vec<Run>,
    inputs: HashMap<String, Body>,
    entries: Vec<Entry>,
    /// Every attempt there has been, so that outdated ones can be tried.
    attempts: Vec<Assignment>,
    calls_stored: usize,
    approvals: Vec<Approval>,
    /// The ids of the approved calls that a pod has been given to run.
    started_calls: HashSet<String>,
}

impl Memory {
    /// Decides, checks and commits. `caller` is `None` for a pod.
    fn apply<T>(
        &mut self,
        caller: Option<&Caller>,
        key: &str,
        command: impl Fn(&mut Decision<'_>) -> Decided<T>,
    ) -> Option<T> {
        let earlier_run = self.runs.iter().find(|run| run.run_id == key).cloned();
        let mut lookups = Lookups {
            earlier_run,
            ..Lookups::default()
        };
        let context = context(self.state.session.rev as u128);
        loop {
            match decide(&self.state, &lookups, &context, &command) {
                Err(Undecided::Refused(_)) => return None,
                Err(Undecided::Needs(lookup)) => self.look_up(lookup, &mut lookups),
                Ok((changes, output)) if changes.is_empty() => return Some(output),
                Ok((changes, output)) => {
                    let (again, _) = decide(&self.state, &lookups, &context, &command).unwrap();
                    assert_eq!(again.facts, changes.facts, "deciding again gives the same");
                    self.commit(caller, changes);
                    return Some(output);
                }
            }
        }
    }

    fn look_up(&self, lookup: Lookup, found: &mut Lookups) {
        match lookup {
            Lookup::Entry(id) => {
                let entry = self.entries.iter().find(|entry| entry.id == id).cloned();
                let stored = |entry| StoredEntry {
                    entry,
                    parent_id: None,
                    is_active: true,
                    is_tip: false,
                };
                found.entries.insert(id, entry.map(stored));
            }
            Lookup::Inputs(rows) => {
                let asked = self.state.queue().filter(|run| rows.contains(&run.row));
                found.inputs.extend(
                    asked.map(|run| (run.entry_id.clone(), Ok(self.inputs[&run.entry_id].clone()))),
                );
            }
            Lookup::Draft(_) => found.draft = Some(None),
            Lookup::LastStep(after) => {
                let is_start =
                    |it: &Entry| it.id == after || matches!(it.body.content, Content::Assistant(_));
                let step = &self.entries[self.entries.iter().rposition(is_start).unwrap()..];
                found.last_step = Some(step.iter().rev().cloned().collect());
            }
            Lookup::Approvals(run, wait) => {
                let of_wait = self
                    .approvals
                    .iter()
                    .filter(|it| (it.run, it.wait) == (run, wait));
                found.approvals = Some(of_wait.cloned().collect());
            }
            Lookup::Files(_) | Lookup::Branch(..) => {
                unreachable!("no command here needs these")
            }
        }
    }

    fn commit(&mut self, caller: Option<&Caller>, changes: Changes) {
        for approval in changes.approvals {
            match self.approvals.iter_mut().find(|it| it.id == approval.id) {
                Some(stored) => *stored = approval,
                None => self.approvals.push(approval),
            }
        }
        for run in changes.changed_runs {
            let stored = &mut self.runs[run.row as usize - 1];
            assert!(stored.ending().is_none(), "a run ends once");
            assert!(
                caller.is_none_or(|it| it.is_admin() || it.owner == run.owner),
                "only its starter stops a run"
            );
            if let Some(cause) = stored.attempt().and_then(|attempt| attempt.abort) {
                let outcome = run.ending().map(|ending| &ending.outcome);
                let is_aborted = matches!(outcome, Some(Outcome::Aborted { .. }));
                assert!(
                    is_aborted || run.attempt().unwrap().abort == Some(cause),
                    "an abort is never lost"
                );
            }
            *stored = run;
        }
        if let Some(run) = changes.new_run {
            assert!(
                self.runs.iter().all(|it| it.run_id != run.run_id),
                "a key starts one run"
            );
            self.inputs.extend(
                changes
                    .queued_input
                    .map(|input| (run.entry_id.clone(), input)),
            );
            self.runs.push(Run {
                row: self.runs.len() as i64 + 1,
                ..run
            });
        }
        for NewEntry { entry, parent_id } in changes.entries {
            assert_eq!(parent_id.as_ref(), self.entries.last().map(|it| &it.id));
            assert!(
                self.entries.iter().all(|it| it.id != entry.id),
                "an entry is stored once"
            );
            self.entries.push(entry);
        }
        self.calls_stored += changes.spent.len();
        let open: Vec<_> = self
            .runs
            .iter()
            .filter(|run| run.ending().is_none())
            .cloned()
            .collect();
        assert!(
            open.iter()
                .map(|run| &run.state)
                .eq(changes.state.runs.iter().map(|run| &run.state))
        );
        assert!(
            open.iter().filter(|run| run.holds_turn()).count() <= 1,
            "one turn at a time"
        );
        let session = Session {
            row: 1,
            rev: self.state.session.rev + 1,
            ..changes.state.session
        };
        self.state = SessionState {
            session,
            runs: open,
        };
        assert!(
            self.state.turn().is_some() || self.state.queue().next().is_none(),
            "no message is stranded"
        );
        let running = self.state.runs.iter().filter(|run| run.attempt().is_some());
        self.attempts
            .extend(running.map(|run| run.assignment(&self.state.session.key)));
    }

    fn request(&mut self, rng: &mut Rng) {
        let user = &caller(["ann", "bob", "admin"][rng.usize(..3)]);
        let (key, kind) = (format!("key-{}", rng.u8(..60)), rng.usize(..12));
        let modes = [
            QueueMode::Followup,
            QueueMode::Collect,
            QueueMode::Steer,
            QueueMode::Interrupt,
        ];
        let options = RunOptions {
            queue_mode: rng.choice(modes),
            ..RunOptions::default()
        };
        let message = Message::plain(
            self.state.session.key.clone(),
            key.clone(),
            kind.min(5).to_string(),
            options,
        );
        let slash = rng
            .choice([SlashCommand::New, SlashCommand::Compact, SlashCommand::Help])
            .unwrap();
        match kind {
            0 => {
                _ = self.apply(Some(user), "", |it| {
                    commands::abort(it, user, &AbortTarget::default(), AbortCause::Rpc)
                })
            }
            1 => {
                _ = self.apply(Some(user), &key, |it| {
                    commands::slash_stop(it, user, &message)
                })
            }
            2 => {
                _ = self.apply(Some(user), &key, |it| {
                    commands::inject(it, user, Injection::User, "hi", Some(&key))
                })
            }
            3 | 4 => {
                _ = self.apply(Some(user), &key, |it| {
                    commands::slash_command(it, user, &message, (slash, &"x"[kind - 3..]), |_| {
                        String::new()
                    })
                })
            }
            _ => {
                let was_accepted = self
                    .apply(Some(user), &key, |it| commands::send(it, user, &message))
                    .is_some();
                let repeat = self.apply(Some(user), &key, |it| commands::send(it, user, &message));
                assert_eq!(matches!(repeat, Some(Accepted::Repeated(_))), was_accepted);
            }
        }
    }

    /// An attempt stores a reply with two calls, and asks about both. A wait of 0 ms is due at once.
    fn ask(&mut self, assignment: &Assignment, timeout_ms: i64) {
        let entry_id = format!("asking-{}", self.state.session.rev);
        let ids = ["a", "b"].map(|part| format!("{entry_id}{part}"));
        let tool_calls = Vec::from(ids.each_ref().map(|id| ToolCall::new(id, "exec", "{}")));
        let reply = Content::Assistant(
            Reply {
                tool_calls,
                ..Reply::default()
            }
            .into(),
        );
        let questions = ids.map(|call_id| Question {
            call_id,
            call_name: "exec".to_owned(),
            tool: "exec".to_owned(),
            arguments: Default::default(),
            agent: "main".to_owned(),
            fingerprint: String::new(),
            policy: None,
            timeout_ms,
        });
        let step = Step {
            assignment,
            spent: Vec::new(),
            is_repeated: false,
            unconfirmed: Vec::new(),
        };
        let conclusion = Conclusion::Asks(questions.into());
        let progress = WorkSoFar {
            entry_id: entry_id.clone(),
            ..WorkSoFar::default()
        };
        let is_turn = self
            .state
            .assigned(assignment)
            .is_some_and(|(run, _)| run.kind == RunKind::Turn);
        if is_turn
            && self.apply(None, "", |it| {
                commands::append(it, &step, &entry_id, &reply)
            }) == Some(Ok(()))
        {
            self.apply(None, "", |it| {
                commands::finish(it, &step, &conclusion, &progress)
            });
        }
    }

    fn choose(&mut self, rng: &mut Rng) {
        let user = &caller(["ann", "bob", "admin"][rng.usize(..3)]);
        let choice = [Choice::AllowOnce, Choice::AllowAlways, Choice::Deny][rng.usize(..3)];
        let recent = self.approvals.iter().rev().nth(rng.usize(..3));
        let id = recent.map(|it| it.id.clone()).unwrap_or_default();
        self.apply(Some(user), "", |it| commands::choose(it, user, &id, choice));
        self.apply(None, "", commands::end_due_wait);
    }

    /// The claim is repeated as if its answer had been lost.
    fn start_approved(&mut self, assignment: &Assignment, claim: &str) {
        let [first, second] = [(); 2].map(|()| {
            let claimed = self.apply(None, "", |it| {
                commands::claim_approved(it, assignment, claim)
            });
            let questions = claimed
                .unwrap()
                .map(|(_, questions)| questions)
                .unwrap_or_default();
            Vec::from_iter(questions.into_iter().map(|it| it.call_id))
        });
        assert_eq!(first, second);
        for id in first {
            let approval = self.approvals.iter().find(|it| it.question.call_id == id);
            assert!(
                approval.unwrap().verdict().is_some_and(Verdict::allows),
                "only an allowed call starts"
            );
            assert!(self.started_calls.insert(id), "a call starts once");
        }
    }

    /// A pod's step, which is then repeated as if its answer had been lost.
    fn work(&mut self, assignment: &Assignment, kind: usize) {
        let entry_id = format!("entry-{}", self.state.session.rev);
        let call = ToolCall {
            id: entry_id.clone(),
            ..ToolCall::default()
        };
        let calling = Content::Assistant(
            Reply {
                tool_calls: vec![call],
                ..Reply::default()
            }
            .into(),
        );
        let conclusion = match kind {
            3 => Conclusion::Stopped,
            4 => Conclusion::Failed(ErrorKind::Unknown, "failed".to_owned()),
            _ => Conclusion::Replied(Reply::default().into()),
        };
        let progress = WorkSoFar {
            entry_id: entry_id.clone(),
            ..WorkSoFar::default()
        };
        let spent = vec![Spending::default()];
        let mut step = Step {
            assignment,
            spent,
            is_repeated: false,
            unconfirmed: Vec::new(),
        };
        let (is_current, entries, calls) = (
            self.state.assigned(assignment).is_some(),
            self.entries.len(),
            self.calls_stored,
        );
        let runs = self
            .state
            .runs
            .iter()
            .map(|run| run.state.clone())
            .collect::<Vec<_>>();
        for _ in 0..2 {
            match kind {
                0 => {
                    _ = self.apply(None, "", |it| {
                        commands::take_over(it, assignment, "heir", |_| 0)
                    })
                }
                1 => _ = self.apply(None, "", |it| commands::admit_steering(it, assignment)),
                2 => {
                    _ = self.apply(None, "", |it| {
                        commands::append(it, &step, &entry_id, &calling)
                    })
                }
                _ => {
                    _ = self.apply(None, "", |it| {
                        commands::finish(it, &step, &conclusion, &progress)
                    })
                }
            }
            step.is_repeated = true;
            step.unconfirmed.push(Unconfirmed {
                entry_id: entry_id.clone(),
                calls: 1,
            });
        }
        if self.entries.iter().any(|entry| entry.id == entry_id) {
            assert_eq!(self.calls_stored, calls + 1, "a model call is counted once");
        }
        let is_unchanged =
            self.entries.len() == entries && self.state.runs.iter().map(|run| &run.state).eq(&runs);
        assert!(
            is_current || is_unchanged,
            "an outdated attempt changes nothing"
        );
    }
}

#[test]
fn any_sequence_of_commands_keeps_the_promises() {
    let (mut outcomes, mut verdicts) = (HashSet::new(), HashSet::new());
    for seed in 0..300 {
        let (mut rng, key) = (
            Rng::with_seed(seed),
            SessionKey::new(Tenant::default(), "key"),
        );
        let state = SessionState::idle(Session::unstored(key.clone(), None));
        let mut memory = Memory {
            state,
            runs: Vec::new(),
            inputs: HashMap::new(),
            entries: Vec::new(),
            attempts: Vec::new(),
            calls_stored: 0,
            approvals: Vec::new(),
            started_calls: HashSet::new(),
        };
        println!("seed {seed}");
        for _ in 0..80 {
            let recent = memory
                .attempts
                .iter()
                .rev()
                .take(4)
                .nth(rng.usize(..7))
                .cloned();
            match (recent, rng.usize(..12)) {
                (Some(assignment), kind @ ..8) => memory.work(&assignment, kind),
                (Some(assignment), 8 | 9) => memory.ask(&assignment, rng.i64(0..4)),
                (Some(assignment), _) => {
                    memory.start_approved(&assignment, &rng.u64(..).to_string())
                }
                (None, _) => memory.request(&mut rng),
            }
            memory.choose(&mut rng);
        }
        if memory.state.turn().is_some_and(Run::is_waiting) {
            let (admin, all) = (&caller("admin"), &AbortTarget::default());
            memory.apply(Some(admin), "", |it| {
                commands::abort(it, admin, all, AbortCause::Rpc)
            });
        }
        while let Some(turn) = memory.state.turn().map(|run| run.assignment(&key)) {
            memory.work(&turn, 7);
        }

        for approval in &memory.approvals {
            assert!(!approval.is_open(), "no approval outlives its run");
            let has_started = memory.started_calls.contains(&approval.question.call_id);
            assert_eq!(has_started, approval.verdict().is_some_and(Verdict::allows));
            verdicts.insert(format!("{:?}", approval.verdict()));
        }
        let depth_of = |run: &Run| {
            memory
                .entries
                .iter()
                .position(|entry| entry.id == run.entry_id)
        };
        let turns = || memory.runs.iter().filter(|run| run.kind == RunKind::Turn);
        assert!(
            turns().filter_map(depth_of).is_sorted(),
            "messages are answered in the order accepted"
        );
        for run in turns() {
            let outcome = &run.ending().expect("every run ends").outcome;
            assert!(
                depth_of(run).is_some() || matches!(outcome, Outcome::Aborted { .. }),
                "no message is lost"
            );
            outcomes.insert((outcome.state(), depth_of(run).is_some()));
        }
    }
    assert_eq!(outcomes.len(), 4, "each kind of ending was reached");
    assert_eq!(verdicts.len(), 5, "each verdict was reached");
}

#[test]
fn a_run_in_an_unknown_state_keeps_its_turn_and_is_only_marked_by_an_abort() {
    let (ann, key) = (&caller("ann"), SessionKey::new(Tenant::default(), "key"));
    let message =
        |id: &str| Message::plain(key.clone(), id.into(), "hi".into(), RunOptions::default());
    let decided = |state: &SessionState, command: &dyn Fn(&mut Decision<'_>) -> Decided<()>| {
        decide(state, &Lookups::default(), &context(0), command)
            .unwrap()
            .0
    };
    let state = SessionState::idle(Session::unstored(key.clone(), None));
    let mut state = decided(&state, &|it| {
        commands::send(it, ann, &message("a")).map(drop)
    })
    .state;
    (state.runs[0].row, state.runs[0].state) = (1, RunState::Unknown { abort: None });

    let sent = decided(&state, &|it| {
        commands::send(it, ann, &message("b")).map(drop)
    });
    assert_eq!(sent.new_run.unwrap().state, RunState::Queued);
    let (all, cause) = (AbortTarget::default(), AbortCause::Rpc);
    let aborted = decided(&state, &|it| {
        commands::abort(it, ann, &all, cause).map(drop)
    });
    assert_eq!(
        aborted.changed_runs[0].state,
        RunState::Unknown { abort: Some(cause) }
    );
}

#[test]
fn not_even_an_admin_reaches_another_tenants_session_without_entering_it() {
    let admin = Caller {
        may_cross_tenants: true,
        ..caller("admin")
    };
    let key = SessionKey::new(Tenant::new("other"), "key");
    assert_eq!(
        admin.require_for(Permission::Read, &key),
        Err(Error::OtherTenant)
    );
    let inside = admin.in_tenant(key.tenant.clone()).unwrap();
    assert_eq!(inside.require_for(Permission::Abort, &key), Ok(()));
    assert_eq!(
        inside.require_for(Permission::Manage, &key),
        Err(Error::OtherTenant)
    );
}
