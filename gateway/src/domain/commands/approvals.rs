//! A turn waits for approvals, a user or the time decides them, and the allowed calls start once.

use super::partial_reply::{open_calls, take_call};
use crate::domain::{
    Approval, Assignment, Caller, Choice, Decided, Decision, Error, Fact, Question, Run, RunState,
    Session, Stop, Verdict,
};

const MAX_WAITS: i64 = 200;
/// Without this, a model could go on asking for days after its user has left.
const MAX_TIME_OUTS: i64 = 3;

/// Why the turn may not wait again, if it may not.
pub(super) fn reason_not_to_wait(run: &Run) -> Option<String> {
    if run.waits.timed_out >= MAX_TIME_OUTS {
        return Some(format!(
            "nobody answered {MAX_TIME_OUTS} requests for approval, so the turn was stopped"
        ));
    }
    (run.waits.count >= MAX_WAITS)
        .then(|| format!("the turn has already asked for approval {MAX_WAITS} times"))
}

/// Stores the questions about the turn's last reply, and takes the turn off its pod.
pub(super) fn wait(decision: &mut Decision<'_>, run: Run, questions: &[Question]) -> Decided<()> {
    let reply_id = open_calls(decision, &run)?.map_or("", |(id, _)| id);
    let now = decision.context.now;
    let until = now + questions.iter().map(|it| it.timeout_ms).min().unwrap_or(0);
    for (place, question) in (0..).zip(questions) {
        let id = decision.new_id();
        decision.changes.facts.push(Fact::Asked {
            approval_id: id.clone(),
        });
        decision.store_approval(Approval {
            id,
            run: run.row,
            run_id: run.run_id.clone(),
            wait: run.waits.count + 1,
            place,
            owner: run.owner.clone(),
            question: question.clone(),
            created_at: now,
            expires_at: until,
            resolution: None,
            claim: None,
        });
    }
    decision.wait(run, reply_id, until)
}

/// Records a user's choice. The turn goes on once none of its calls is undecided.
/// Returns false if the approval is not waiting for one.
pub fn choose(
    decision: &mut Decision<'_>,
    caller: &Caller,
    id: &str,
    choice: Choice,
) -> Decided<bool> {
    let is_waiting = |run: &&Run| matches!(&run.state, RunState::Waiting { last, until } if last.abort.is_none() && decision.context.now < *until);
    let Some(run) = decision.state().turn().filter(is_waiting).cloned() else {
        return Ok(false);
    };
    let pending = decision.approvals(&run, |it| it.resolution.is_none())?;
    let Some(approval) = pending.iter().find(|it| it.id == id) else {
        return Ok(false);
    };
    if !caller.may_decide(approval) {
        return Err(Error::NotRunStarter.into());
    }
    if choice == Choice::AllowAlways {
        decision.changes.standing = Some((caller.person().to_owned(), approval.clone()));
    }
    decision.resolve(approval.clone(), Verdict::Chosen(choice), caller);
    if pending.len() == 1 {
        decision.resume(run, None)?;
    }
    Ok(true)
}

/// Ends a wait whose time is up, or that a pod of version 0.1.0 has marked as aborted.
pub fn end_due_wait(decision: &mut Decision<'_>) -> Decided<()> {
    let Some(mut run) = decision.state().turn().cloned() else {
        return Ok(());
    };
    match &run.state {
        RunState::Waiting { last, .. } if last.abort.is_some() => {}
        RunState::Waiting { until, .. } if *until <= decision.context.now => {
            let gateway = Caller::gateway(decision.session().key.tenant.clone());
            for approval in decision.approvals(&run, |it| it.resolution.is_none())? {
                decision.resolve(approval, Verdict::TimedOut, &gateway);
            }
            run.waits.timed_out += 1;
        }
        _ => return Ok(()),
    }
    decision.resume(run, None)
}

/// Marks the allowed calls as started, and returns them. Only a repeat with the same `claim` gets them again.
pub fn claim_approved(
    decision: &mut Decision<'_>,
    assignment: &Assignment,
    claim: &str,
) -> Decided<Result<(Session, Vec<Question>), Stop>> {
    let run = match decision.state().may_continue(assignment) {
        Ok(run) => run.clone(),
        Err(stop) => return Ok(Err(stop)),
    };
    let is_ours = |it: &Approval| {
        it.verdict().is_some_and(Verdict::allows)
            && it.claim.as_deref().is_none_or(|it| it == claim)
    };
    let mut claimed = Vec::new();
    // A pod of version 0.1.0 may have had the run meanwhile, and have closed its calls.
    if let Some((_, mut calls)) =
        open_calls(decision, &run)?.filter(|(id, _)| *id == run.waits.reply_id)
    {
        for mut approval in decision.approvals(&run, is_ours)? {
            if take_call(&mut calls, &approval.question.call_id) {
                claimed.push(approval.question.clone());
                approval.claim = Some(claim.to_owned());
                decision.store_approval(approval);
            }
        }
    }
    Ok(Ok((decision.session().clone(), claimed)))
}
