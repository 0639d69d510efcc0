//! Reading a transcript: pages, what is new since a cursor, and single messages.

use claw_protocol::{ErrorShape, MAX_PAYLOAD};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::params::{Id, Int, Key, Text};
use super::{Answer, Call, DEFAULT_MAX_CHARS, SessionMessage, ok};
use crate::store::{
    INPUT_PREVIEW_CHARS, Outcome, RunKind, RunState, Session, SessionKey, SessionView, Store,
    StoreError,
};
use crate::transcript::{Page, PageLimits, Placed, Shown};

const DEFAULT_LIMIT: usize = 200;
const MAX_PAGE_BYTES: usize = 6 * 1024 * 1024;
const ROWS_PER_READ: usize = 100;
/// No message takes less of a page.
const MIN_MESSAGE_BYTES: usize = 128;
/// A page ends here even if hidden entries have kept it from filling.
const MAX_ROWS_SCANNED: i64 = 5000;
const MAX_DELTA_ENTRIES: i64 = 200;
const MAX_DELTA_BYTES: usize = 1_000_000;
const MAX_RECEIPTS: usize = 100;
const DEFAULT_MESSAGE_CHARS: usize = 1_000_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Params {
    session_key: Key,
    agent_id: Option<Id>,
    limit: Option<Int<1, 1000>>,
    offset: Option<Int<0>>,
    before_seq: Option<Int<1>>,
    message_id: Option<Id>,
    cursor: Option<Text<0, 4096>>,
    max_chars: Option<Int<1, 500_000>>,
    max_bytes: Option<Int<1024>>,
    input_run_ids: Option<Vec<Id>>,
    /// Pages go on past a reset, to what was said before it.
    across_resets: Option<bool>,
}

impl Params {
    fn starting_points(&self) -> usize {
        let given = [
            self.offset.is_some(),
            self.before_seq.is_some(),
            self.message_id.is_some(),
            self.cursor.is_some(),
        ];
        given.into_iter().filter(|&given| given).count()
    }

    fn limits(&self, call: Call<'_>) -> PageLimits {
        let is_bare =
            self.starting_points() == 0 && self.limit.is_none() && self.max_chars.is_none();
        let default_bytes = if is_bare && call.peer.can_page() {
            call.api.bare_history_bytes
        } else {
            MAX_PAGE_BYTES
        };
        PageLimits {
            messages: self.limit.map_or(DEFAULT_LIMIT, Int::size),
            bytes: self
                .max_bytes
                .map_or(default_bytes, Int::size)
                .min(MAX_PAGE_BYTES),
            chars: self.max_chars.map_or(DEFAULT_MAX_CHARS, Int::size),
        }
    }
}

/// The messages are JSON already, and are not parsed again.
#[derive(Serialize)]
struct WithMessages {
    messages: Vec<Box<RawValue>>,
    #[serde(flatten)]
    rest: Value,
}

pub async fn history(call: Call<'_>) -> Answer {
    let params: Params = call.params("sessionId pendingBefore toolResultMaxChars knownState")?;
    if params.starting_points() > 1 {
        return Err(call
            .invalid("give at most one of offset, beforeSeq, messageId and cursor")
            .into());
    }
    if params
        .input_run_ids
        .as_ref()
        .is_some_and(|ids| ids.len() > MAX_RECEIPTS)
    {
        return Err(call
            .invalid(&format!(
                "inputRunIds: must have at most {MAX_RECEIPTS} items"
            ))
            .into());
    }
    let key = call.key(&params.session_key, &params.agent_id)?;
    let (store, limits) = (&*call.runner.store, params.limits(call));
    let view = store.session_view(&key).await?;
    let session = view.as_ref().map(|view| &view.session);
    let info = call.api.session_info(&key, session);

    let mut result = if let Some(cursor) = &params.cursor {
        let Some(messages) = delta(store, session, cursor, limits, &info).await? else {
            return ok(json!({"kind": "reset"}));
        };
        WithMessages {
            messages,
            rest: json!({"kind": "delta"}),
        }
    } else {
        let mut page = match session {
            Some(session) if params.across_resets == Some(true) => {
                let whole = Session {
                    history_start: 1,
                    ..session.clone()
                };
                page(store, &whole, &params, limits).await?
            }
            Some(session) => page(store, session, &params, limits).await?,
            None => WithMessages {
                messages: Vec::new(),
                rest: json!({"totalMessages": 0, "hasMore": false}),
            },
        };
        page.rest["sessionKey"] = (*params.session_key).into();
        page.rest["defaults"] = call.api.defaults(call.runner.agents.of(&key));
        page
    };
    result.rest["sessionInfo"] = info;
    result.rest["pendingInputs"] = pending_inputs(view.as_ref(), limits.chars);
    if let Some(view) = &view {
        let runs = view.runs.iter().map(|(run, _)| run);
        let stoppable = runs.filter(|run| call.caller.may_stop(&run.owner));
        result.rest["sessionInfo"]["stoppableRunIds"] = stoppable.map(|run| &*run.run_id).collect();
        result.rest["deltaCursor"] =
            format!("{}:{}", view.session.session_id, view.session.depth).into();
        if let Some(run) = in_flight_run(call, &key, view).await {
            result.rest["inFlightRun"] = run;
        }
        if params.cursor.is_none() {
            result.rest["backgroundRuns"] = background_runs(view);
        }
        if let Some(run_ids) = &params.input_run_ids {
            result.rest["inputReceipts"] = receipts(store, &view.session, run_ids).await?.into();
        }
    }
    ok(result)
}

async fn page(
    store: &Store,
    session: &Session,
    params: &Params,
    limits: PageLimits,
) -> Result<WithMessages, StoreError> {
    let mut anchor = None;
    let mut newest = match (&params.message_id, params.before_seq) {
        (Some(id), _) => {
            anchor = store
                .depth_of(session, id)
                .await?
                .filter(|&depth| depth >= session.history_start);
            let limit = limits.messages as i64;
            anchor.map_or(0, |depth| {
                (depth + limit / 2).max(session.history_start + limit - 1)
            })
        }
        (None, Some(Int(seq))) => seq - 1,
        (None, None) => session.depth - params.offset.map_or(0, |Int(offset)| offset),
    }
    .min(session.depth);
    let (mut messages, mut unread) = fill(store, session, newest, limits).await?;
    if let Some(anchor) = anchor.filter(|&anchor| anchor <= unread) {
        // Newer messages used up the bytes, and the one asked for matters more than its centring.
        newest = anchor;
        (messages, unread) = fill(store, session, newest, limits).await?;
    }
    let has_more = unread >= session.history_start;
    let mut rest = json!({
        "sessionId": session.session_id,
        "totalMessages": session.message_count(),
        "hasMore": has_more,
        "offset": session.depth - newest,
    });
    if has_more {
        rest["nextOffset"] = (session.depth - unread).into();
    }
    Ok(WithMessages { messages, rest })
}

/// Fills a page backwards from depth `newest`. Also returns the depth of the first entry left out.
async fn fill(
    store: &Store,
    session: &Session,
    newest: i64,
    limits: PageLimits,
) -> Result<(Vec<Box<RawValue>>, i64), StoreError> {
    let oldest = session.history_start.max(newest + 1 - MAX_ROWS_SCANNED);
    let mut page = Page::new(limits);
    let mut unread = newest;
    let mut batch = page.room().min(limits.bytes / MIN_MESSAGE_BYTES);
    while unread >= oldest {
        let from = oldest.max(unread + 1 - batch.min(ROWS_PER_READ) as i64);
        for row in store.shown_rows(session, from..=unread).await? {
            if row.placed().is_some_and(|message| !page.offer(message)) {
                return Ok((page.into_messages(), row.depth));
            }
            if page.room() == 0 {
                return Ok((page.into_messages(), row.depth - 1));
            }
        }
        (unread, batch) = (from - 1, batch.saturating_mul(2));
    }
    Ok((page.into_messages(), unread))
}

/// `None` if the cursor is of another branch, from before a reset, or too far behind.
async fn delta(
    store: &Store,
    session: Option<&Session>,
    cursor: &str,
    limits: PageLimits,
    info: &Value,
) -> Result<Option<Vec<Box<RawValue>>>, StoreError> {
    let (Some(session), Some((session_id, depth))) = (session, cursor.split_once(':')) else {
        return Ok(None);
    };
    let lowest = if session.history_start > 1 {
        session.history_start
    } else {
        0
    }
    .max(session.depth - MAX_DELTA_ENTRIES);
    let seen = depth.parse().ok().filter(|depth| {
        session_id == session.session_id && (lowest..=session.depth).contains(depth)
    });
    let Some(seen) = seen else { return Ok(None) };
    let rows = store.shown_rows(session, seen + 1..=session.depth).await?;
    let shown = rows.iter().rev().filter_map(|row| row.placed());
    let messages = shown.map(|message| {
        to_raw_value(&SessionMessage::new(
            &session.key,
            message,
            limits.chars,
            info,
        ))
    });
    let messages = messages.collect::<Result<Vec<_>, _>>()?;
    let bytes: usize = messages.iter().map(|message| message.get().len() + 1).sum();
    Ok((bytes < limits.bytes.min(MAX_DELTA_BYTES)).then_some(messages))
}

fn pending_inputs(view: Option<&SessionView>, max_chars: usize) -> Value {
    let waiting = view.into_iter().flat_map(|view| &view.runs).filter_map(|(run, input)| {
        let message = Placed { id: &run.entry_id, depth: 0, shown: input.as_ref()? }.to_json(max_chars.min(INPUT_PREVIEW_CHARS));
        Some(json!({"id": run.entry_id, "runId": run.run_id, "state": "queued", "acceptedAt": run.accepted_at, "message": message}))
    });
    let items: Vec<_> = waiting.collect();
    json!({"total": items.len(), "items": items})
}

async fn in_flight_run(call: Call<'_>, key: &SessionKey, view: &SessionView) -> Option<Value> {
    let (run, _) = view
        .runs
        .iter()
        .find(|(run, _)| run.holds_turn() && !run.options.silent)?;
    let text = call.runner.text_so_far(run.assignment(key)).await;
    Some(json!({"runId": run.run_id, "text": text, "startedAt": run.started_at}))
}

fn background_runs(view: &SessionView) -> Value {
    let runs = view
        .runs
        .iter()
        .map(|(run, _)| run)
        .filter(|run| run.kind == RunKind::Background);
    runs.map(
        |run| json!({"runId": run.run_id, "title": run.options.title, "startedAt": run.started_at}),
    )
    .collect()
}

/// Where each of these sends stands. One that is unknown, or was cancelled in the queue, is left out.
async fn receipts(
    store: &Store,
    session: &Session,
    run_ids: &[Id],
) -> Result<Vec<Value>, StoreError> {
    let mut receipts = Vec::new();
    for run_id in run_ids {
        let Some(run) = store.find_run(session, run_id).await? else {
            continue;
        };
        if run.state == RunState::Queued {
            receipts.push(json!({"runId": run.run_id, "state": "pending"}));
        } else if run.started_at.is_some()
            || run
                .ending
                .is_some_and(|ending| ending.outcome == Outcome::Final)
        {
            receipts.push(json!({"runId": run.run_id, "state": "consumed", "consumedByEventId": run.entry_id}));
        }
    }
    Ok(receipts)
}

pub async fn message(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        session_key: Key,
        agent_id: Option<Id>,
        message_id: Id,
        max_chars: Option<Int<1, 2_000_000>>,
    }
    #[derive(Serialize)]
    struct Whole {
        ok: bool,
        message: Box<RawValue>,
    }
    let params: Params = call.params("sessionId")?;
    let key = call.key(&params.session_key, &params.agent_id)?;
    let max_chars = params.max_chars.map_or(DEFAULT_MESSAGE_CHARS, Int::size);
    match whole_message(&call.runner.store, &key, &params.message_id, max_chars).await? {
        Ok(message) => ok(Whole { ok: true, message }),
        Err(reason) => ok(json!({"ok": false, "unavailableReason": reason})),
    }
}

/// The message, or why it cannot be had.
async fn whole_message(
    store: &Store,
    key: &SessionKey,
    id: &str,
    max_chars: usize,
) -> Result<Result<Box<RawValue>, &'static str>, ErrorShape> {
    let Some(session) = store.session(key).await? else {
        return Ok(Err("not_found"));
    };
    let Some(found) = store
        .entry(&session, id)
        .await?
        .filter(|found| found.active)
    else {
        return Ok(Err("not_found"));
    };
    let Some(shown) = Shown::of(&found.entry.body) else {
        return Ok(Err("not_visible"));
    };
    let message = Placed {
        id,
        depth: found.entry.depth,
        shown: &shown,
    }
    .to_json(max_chars);
    // A little of the frame is for the response around it.
    Ok(if message.get().len() + 4096 > MAX_PAYLOAD {
        Err("oversized")
    } else {
        Ok(message)
    })
}
