//! What a run leaves in the transcript when it is aborted, fails, or moves to another pod.

use crate::domain::{
    Decided, Decision, Lookup, Outcome, Question, Run, RunKind, SavedDraft, Undecided,
};
use crate::transcript::{Answer, Content, Reply, StopReason, ToolCall, ToolResult};

/// Stores what a turn had said when it was aborted or failed, and returns the entry's id. If this
/// attempt has said nothing, that is the saved draft of an earlier one. `unasked` is as for [`close_open_calls`].
pub fn append_partial(
    decision: &mut Decision<'_>,
    run: &Run,
    outcome: &Outcome,
    mut entry_id: String,
    mut reply: Reply,
    unasked: &[Question],
) -> Decided<Option<String>> {
    if run.kind == RunKind::Compaction && !run.options.silent {
        let text = format!(
            "Nothing was compacted: {}",
            outcome.error_message().unwrap_or("it was stopped.")
        );
        decision.append_new(Some(&run.run_id), Content::CommandReply { text });
    }
    if run.kind != RunKind::Turn {
        return Ok(None);
    }
    let has_stored_any = decision.session().leaf_id.as_ref() != Some(&run.entry_id);
    close_open_calls(decision, run, unasked)?;
    decision.withdraw_approvals(run)?;
    let is_resumed = run.attempt().is_some_and(|attempt| attempt.number > 1);
    if reply.text.is_empty()
        && (is_resumed || reply.provider.is_empty())
        && let Some(draft) = saved_draft(decision, run)?
    {
        (entry_id, reply.text) = (draft.entry_id.clone(), draft.text.clone());
    }
    if has_stored_any && decision.entry(&entry_id)?.is_some() {
        // That reply was complete, and is stored already with its tool calls.
        (entry_id, reply.text) = (decision.new_id(), String::new());
    }
    Ok(append_cut_short(decision, run, outcome, entry_id, reply))
}

/// An abort before any text leaves no entry. An error always leaves one.
pub fn append_cut_short(
    decision: &mut Decision<'_>,
    run: &Run,
    outcome: &Outcome,
    entry_id: String,
    reply: Reply,
) -> Option<String> {
    let mut answer = Answer::from(reply);
    match outcome {
        Outcome::Error { message, .. } => {
            (answer.reply.stop_reason, answer.error) = (StopReason::Error, Some(message.clone()))
        }
        Outcome::Aborted { cause } if !answer.reply.text.is_empty() => {
            (answer.reply.stop_reason, answer.abort) = (StopReason::Aborted, Some(*cause))
        }
        Outcome::Aborted { .. } | Outcome::Final => return None,
    }
    decision.append(
        &entry_id,
        decision.body(Some(&run.run_id), Content::Assistant(answer)),
    );
    Some(entry_id)
}

/// Gives a result to each of the run's last tool calls that has none, so that no client waits for one.
/// An approved call that has not started is left for the next attempt, and an API client's call for that client.
/// `unasked` are calls that needed approval and were never put to the user.
pub fn close_open_calls(
    decision: &mut Decision<'_>,
    run: &Run,
    unasked: &[Question],
) -> Decided<()> {
    if run.kind != RunKind::Turn || decision.session().leaf_id.as_ref() == Some(&run.entry_id) {
        return Ok(());
    }
    let Some((reply_id, mut calls)) = open_calls(decision, run)? else {
        return Ok(());
    };
    for approval in decision.approvals(run, |it| it.is_open() && run.waits.reply_id == reply_id)? {
        take_call(&mut calls, &approval.question.call_id);
    }
    for question in unasked {
        if take_call(&mut calls, &question.call_id) {
            decision.append_new(Some(&run.run_id), Content::ToolResult(question.unasked()));
        }
    }
    calls.retain(|call| !run.options.is_client_tool(&call.name));
    for call in calls {
        decision.append_new(
            Some(&run.run_id),
            Content::ToolResult(ToolResult::unknown(call)),
        );
    }
    Ok(())
}

/// The id of the turn's last reply, and those of its calls that have no stored result.
pub fn open_calls<'a>(
    decision: &Decision<'a>,
    run: &Run,
) -> Decided<Option<(&'a str, Vec<&'a ToolCall>)>> {
    let needs = || Undecided::Needs(Lookup::LastStep(run.entry_id.clone()));
    let step = decision.lookups.last_step.as_ref().ok_or_else(needs)?;
    let mut open = None;
    for entry in step.iter().rev() {
        match (&entry.body.content, &mut open) {
            (Content::Assistant(answer), _) => {
                open = Some((entry.id.as_str(), Vec::from_iter(&answer.reply.tool_calls)))
            }
            (Content::ToolResult(result), Some((_, calls))) => {
                _ = take_call(calls, &result.call_id)
            }
            _ => {}
        }
    }
    Ok(open)
}

/// Ids may repeat, so this removes only one call. Returns whether there was one.
pub fn take_call(calls: &mut Vec<&ToolCall>, id: &str) -> bool {
    let place = calls.iter().position(|call| call.id == id);
    place.map(|place| calls.remove(place)).is_some()
}

pub fn saved_draft<'a>(decision: &Decision<'a>, run: &Run) -> Decided<Option<&'a SavedDraft>> {
    let draft = decision.lookups.draft.as_ref().map(Option::as_ref);
    draft.ok_or(Undecided::Needs(Lookup::Draft(run.row)))
}
