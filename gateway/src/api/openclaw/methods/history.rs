//! Reading a transcript: pages, what is new since a cursor, single messages and background runs.

use claw_protocol::MAX_PAYLOAD;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;

use super::declaration::{Call, Either, Id, Int, Key, MessageJson, Payload, Text, to_json};
use super::views::{DEFAULT_MAX_CHARS, SessionInfo, SessionMessage, defaults};
use crate::domain::{Outcome, Result, Run, RunKind, RunState, Session};
use crate::service::{HistoryPage, INPUT_PREVIEW_CHARS, PageStart};
use crate::transcript::{PageLimits, PlacedMessage, ShownMessage};

const DEFAULT_LIMIT: usize = 200;
const MAX_PAGE_BYTES: usize = 6 * 1024 * 1024;
const MAX_DELTA_BYTES: usize = 1_000_000;
const MAX_RECEIPTS: usize = 100;
const DEFAULT_MESSAGE_CHARS: usize = 1_000_000;

params! {
    struct HistoryParams(session_key: Key) {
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
    ignores "sessionId pendingBefore toolResultMaxChars knownState"

    struct MessageParams(session_key: Key) {
        message_id: Id,
        max_chars: Option<Int<1, 2_000_000>>,
    }
    ignores "sessionId"

    struct BackgroundParams(session_key: Key) {
        run_id: Id,
    }
}

/// It is serialised early, because a delta is limited in bytes.
#[derive(Serialize, JsonSchema)]
struct DeltaItem(#[schemars(with = "SessionMessage<'static>")] Box<RawValue>);

pub async fn history(call: Call<'_>, params: HistoryParams) -> Result<impl Payload> {
    let (service, caller, settings) = (call.service, call.caller, call.settings);
    let (start, limits) = start_and_limits(call, &params)?;
    let key = call.key(&params)?;
    let (session, runs) = service.session_with_runs(caller, &key).await?;

    let body = if let Some(cursor) = &params.cursor {
        let Some(messages) = delta(call, session.as_ref(), cursor, limits).await? else {
            return Ok(Either::Left(object! { kind: "reset" }));
        };
        Either::Left(object! { kind: "delta", messages })
    } else {
        let across = params.across_resets == Some(true);
        let page = match &session {
            Some(it) => service.history(caller, it, start, across, limits).await?,
            None => HistoryPage::default(),
        };
        let background = runs.iter().filter(|it| it.0.kind == RunKind::Background);
        let background =
            background.map(|(run, _)| object! { title: run.options.title.clone(), ..started(run) });
        Either::Right(object! {
            session_key: params.session_key.to_owned(),
            defaults: defaults(settings, settings.agents.of(&key), &caller.groups),
            messages: Vec::from_iter(page.messages.into_iter().map(MessageJson)),
            total_messages: page.total,
            has_more: page.next_offset.is_some(),
            ?next_offset: page.next_offset,
            ?offset: session.is_some().then_some(page.offset),
            ?session_id: session.as_ref().map(|session| session.session_id.clone()),
            ?background_runs: session.is_some().then(|| Vec::from_iter(background)),
        })
    };

    let (mut in_flight_run, mut receipts) = (None, None);
    let open = || runs.iter().map(|(run, _)| run);
    if let Some(run) = open().find(|run| run.holds_turn() && !run.options.silent) {
        let text = match run.is_waiting() {
            true => String::new(),
            false => service.text_so_far(caller, run.assignment(&key)).await?,
        };
        in_flight_run = Some(object! { text, ..started(run) });
    }
    if let (Some(session), Some(run_ids)) = (&session, &params.input_run_ids) {
        let run_ids = Vec::from_iter(run_ids.iter().map(|id| &**id));
        let accepted = service.accepted_runs(caller, session, &run_ids).await?;
        receipts = Some(Vec::from_iter(accepted.into_iter().map(receipt)));
    }
    let stoppable = open().filter(|run| caller.may_stop(run));
    let stoppable = Vec::from_iter(stoppable.map(|run| &*run.run_id));
    Ok(Either::Right(object! {
        session_info: match &session {
            Some(session) => SessionInfo::with_runs(settings, session, &caller.groups, &stoppable),
            None => SessionInfo::new(settings, &key, None, &caller.groups),
        },
        pending_inputs: pending_inputs(&runs, limits.chars.min(INPUT_PREVIEW_CHARS)),
        ?delta_cursor: session.map(|session| format!("{}:{}", session.session_id, session.depth)),
        ?in_flight_run,
        ?input_receipts: receipts,
        ..body
    }))
}

fn start_and_limits<'a>(
    call: Call,
    params: &'a HistoryParams,
) -> Result<(PageStart<'a>, PageLimits)> {
    let (offset, has_cursor) = (params.offset, params.cursor.is_some());
    let start = match (offset, params.before_seq, &params.message_id, has_cursor) {
        (None, None, None, _) => None,
        (Some(Int(offset)), None, None, false) => Some(PageStart::Offset(offset)),
        (None, Some(Int(depth)), None, false) => Some(PageStart::Before(depth)),
        (None, None, Some(id), false) => Some(PageStart::Around(id)),
        _ => {
            return Err(call.invalid("give at most one of offset, beforeSeq, messageId and cursor"));
        }
    };
    if params.input_run_ids.as_ref().map_or(0, Vec::len) > MAX_RECEIPTS {
        let problem = format!("inputRunIds: must have at most {MAX_RECEIPTS} items");
        return Err(call.invalid(&problem));
    }
    let (limit, max_chars) = (params.limit, params.max_chars);
    let is_bare = start.is_none() && !has_cursor && limit.is_none() && max_chars.is_none();
    let default_bytes = match is_bare && call.peer.can_page() {
        true => call.settings.config.bare_history_bytes(),
        false => MAX_PAGE_BYTES,
    };
    let bytes = params.max_bytes.map_or(default_bytes, Int::size);
    let limits = PageLimits {
        messages: limit.map_or(DEFAULT_LIMIT, Int::size),
        bytes: bytes.min(MAX_PAGE_BYTES),
        chars: max_chars.map_or(DEFAULT_MAX_CHARS, Int::size),
    };
    Ok((start.unwrap_or(PageStart::Offset(0)), limits))
}

/// `None` if the client must read a page instead.
async fn delta(
    call: Call<'_>,
    session: Option<&Session>,
    cursor: &str,
    limits: PageLimits,
) -> Result<Option<Vec<DeltaItem>>> {
    let cursor = cursor.split_once(':');
    let cursor = cursor.and_then(|(session_id, depth)| Some((session_id, depth.parse().ok()?)));
    let (Some(session), Some((id, depth))) = (session, cursor) else {
        return Ok(None);
    };
    let rows = call.service.entries_since(call.caller, session, id, depth);
    Ok(rows.await?.and_then(|rows| {
        let info = SessionInfo::of(call.settings, session, &call.caller.groups);
        let item = |message| SessionMessage::new(&session.key, message, limits.chars, &info);
        let shown = rows.iter().rev().filter_map(|row| row.placed());
        let items = Vec::from_iter(shown.map(item).map(to_json).map(DeltaItem));
        let bytes: usize = items.iter().map(|item| item.0.get().len() + 1).sum();
        (bytes < limits.bytes.min(MAX_DELTA_BYTES)).then_some(items)
    }))
}

fn pending_inputs(runs: &[(Run, Option<ShownMessage>)], max_chars: usize) -> impl Payload + use<> {
    let items = Vec::from_iter(runs.iter().filter_map(|(run, input)| {
        let (id, depth, shown) = (&run.entry_id, 0, input.as_ref()?);
        Some(object! {
            id: id.clone(),
            run_id: run.run_id.clone(),
            state: "queued",
            accepted_at: run.accepted_at,
            message: MessageJson(PlacedMessage { id, depth, shown }.to_json(max_chars)),
        })
    }));
    object! { total: items.len(), items }
}

fn started(run: &Run) -> impl Payload + use<> {
    object! { run_id: run.run_id.clone(), started_at: run.latest_attempt().map(|it| it.started_at) }
}

fn receipt(run: Run) -> impl Payload {
    let is_consumed = run.state != RunState::Queued;
    object! {
        run_id: run.run_id,
        state: if is_consumed { "consumed" } else { "pending" },
        ?consumed_by_event_id: is_consumed.then_some(run.entry_id),
    }
}

pub async fn message(call: Call<'_>, params: MessageParams) -> Result<impl Payload> {
    let (key, id) = (call.key(&params)?, &*params.message_id);
    let max_chars = params.max_chars.map_or(DEFAULT_MESSAGE_CHARS, Int::size);
    let entry = call.service.active_entry(call.caller, &key, id).await?;
    let found = entry.ok_or("not_found").and_then(|entry| {
        let shown = &ShownMessage::of(&entry.body).ok_or("not_visible")?;
        let depth = entry.depth;
        let json = PlacedMessage { id, depth, shown }.to_json(max_chars);
        // A little of the frame is for the response around it.
        let fits = json.get().len() + 4096 <= MAX_PAYLOAD;
        fits.then_some(MessageJson(json)).ok_or("oversized")
    });
    let reason = found.as_ref().err().copied();
    Ok(object! { ok: found.is_ok(), ?message: found.ok(), ?unavailable_reason: reason })
}

pub async fn background(call: Call<'_>, params: BackgroundParams) -> Result<impl Payload> {
    let (key, run_id) = (call.key(&params)?, &params.run_id);
    let found = call.service.background_run(call.caller, &key, run_id);
    let (run, output) = found.await?.unzip();
    let outcome = run.as_ref().and_then(|run| Some(&run.ending()?.outcome));
    Ok(object! {
        ok: run.is_some(),
        ?unavailable_reason: run.is_none().then_some("not_found"),
        ?state: run.is_some().then(|| outcome.map_or("running", Outcome::state)),
        ?error_message: outcome.and_then(Outcome::error_message).map(str::to_owned),
        ?output: output.flatten(),
    })
}
