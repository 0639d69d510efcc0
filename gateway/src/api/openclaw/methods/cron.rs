//! The caller's scheduled jobs.

use schemars::JsonSchema;
use serde::Deserialize;

use super::declaration::{Call, Either, Id, Int, Key, Payload, Prose};
use crate::domain::{
    DeliveryFields, Job, JobChange, JobFields, JobStatus, PayloadFields, PayloadKind, Result,
    Schedule, ScheduleFields,
};
use crate::service::JobRunFilter;

const DEFAULT_JOBS: usize = 200;
const DEFAULT_RUNS: i64 = 50;
const UPCOMING: usize = 3;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum RunMode {
    Force,
    Due,
    IfEnabled,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Listed {
    All,
    Enabled,
    Disabled,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum SortBy {
    NextRunAtMs,
    UpdatedAtMs,
    Name,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum SortDir {
    Asc,
    Desc,
}

params! {
    struct StatusParams {}

    struct ListParams {
        include_disabled: Option<bool>,
        enabled: Option<Listed>,
        query: Option<Prose>,
        agent_id: Option<Id>,
        schedule_kind: Option<Id>,
        last_run_status: Option<Id>,
        sort_by: Option<SortBy>,
        sort_dir: Option<SortDir>,
        limit: Option<Int<1, 200>>,
        offset: Option<Int<0>>,
    }
    ignores "trigger compact includeDeliveryPreviews"

    struct IdParams {
        #[serde(alias = "jobId")]
        id: Id,
    }

    struct AddParams {
        name: Option<String>,
        description: Option<String>,
        enabled: Option<bool>,
        delete_after_run: Option<bool>,
        schedule: ScheduleFields,
        payload: PayloadFields,
        agent_id: Option<Id>,
        session_key: Option<Key>,
        session_target: Option<Key>,
        delivery: Option<DeliveryFields>,
        declaration_key: Option<Id>,
    }
    ignores "wakeMode displayName owner pacing failureAlert"

    struct UpdateParams {
        #[serde(alias = "jobId")]
        id: Id,
        patch: JobFields,
    }
    ignores "expectedConfigRevision"

    struct RunParams {
        #[serde(alias = "jobId")]
        id: Id,
        mode: Option<RunMode>,
    }
    ignores "expectedProcessInstanceId"

    struct RunsParams {
        #[serde(alias = "jobId")]
        id: Option<Id>,
        status: Option<Id>,
        sort_dir: Option<SortDir>,
        limit: Option<Int<1, 200>>,
        offset: Option<Int<0>>,
    }
    ignores "scope agentId runId statuses deliveryStatus deliveryStatuses query"
}

fn view(call: Call<'_>, job: Job) -> impl Payload + use<> {
    let key = job.key();
    let last = job.last_run.as_ref();
    let later = job
        .next_at
        .into_iter()
        .flat_map(|at| job.schedule.times_after(at));
    let state = object! {
        consecutive_errors: job.failures,
        upcoming_at_ms: Vec::from_iter(job.next_at.into_iter().chain(later).take(UPCOMING)),
        ?next_run_at_ms: job.next_at,
        ?running_at_ms: job.firing.as_ref().map(|it| it.sent_at.unwrap_or(it.due_at)),
        ?last_run_at_ms: last.map(|it| it.run_at_ms),
        ?last_run_status: last.map(|it| it.status),
        ?last_status: last.map(|it| it.status),
        ?last_duration_ms: last.map(|it| it.duration_ms),
        ?last_error: last.and_then(|it| it.error.clone()),
    };
    let is_turn = job.payload_kind == PayloadKind::AgentTurn;
    let payload = object! {
        kind: job.payload_kind,
        ?message: is_turn.then(|| job.message.clone()),
        ?text: (!is_turn).then(|| job.message.clone()),
        ?model: job.model.clone(),
        ?thinking: job.thinking,
        ?timeout_seconds: job.timeout_seconds,
    };
    let delivery = object! { mode: if job.announces { "announce" } else { "none" } };
    object! {
        schedule_text: job.schedule.in_words(&job.time_zone),
        delete_after_run: job.delete_after_run && !job.schedule.repeats(),
        id: job.id,
        name: job.name,
        enabled: job.enabled,
        created_at_ms: job.created_at,
        updated_at_ms: job.updated_at,
        agent_id: key.agent_id().unwrap_or(&call.settings.agents.default_agent().id).to_owned(),
        session_key: job.session,
        session_target: job.session_target,
        wake_mode: "now",
        schedule: job.schedule,
        payload,
        delivery,
        state,
        ?description: job.description,
    }
}

async fn change(call: Call<'_>, change: JobChange<JobFields>) -> Result<(Job, bool)> {
    let changed = call
        .service
        .jobs(call.settings, call.caller)
        .change(&change)
        .await?;
    Ok((changed.job, changed.is_changed))
}

fn paging(offset: usize, limit: usize, total: usize) -> impl Payload {
    let next_offset = Some(offset.saturating_add(limit)).filter(|&next| next < total);
    object! { total, offset, limit, has_more: next_offset.is_some(), next_offset }
}

pub async fn status(call: Call<'_>, _: StatusParams) -> Result<impl Payload> {
    let jobs = call.service.jobs(call.settings, call.caller).list().await?;
    Ok(object! {
        enabled: call.settings.config.cron.is_enabled(),
        jobs: jobs.len(),
        next_wake_at_ms: jobs.first().and_then(|it| it.next_at),
    })
}

pub async fn list(call: Call<'_>, params: ListParams) -> Result<impl Payload> {
    let mut jobs = call.service.jobs(call.settings, call.caller).list().await?;
    let enabled = params.enabled.unwrap_or(match params.include_disabled {
        Some(true) => Listed::All,
        _ => Listed::Enabled,
    });
    let query = params
        .query
        .as_deref()
        .unwrap_or_default()
        .trim()
        .to_lowercase();
    let is = |wanted: &Option<Id>, value: &str| {
        wanted
            .as_deref()
            .is_none_or(|it| it == "all" || it.eq_ignore_ascii_case(value))
    };
    jobs.retain(|job| {
        let kind = match job.schedule {
            Schedule::At { .. } => "at",
            Schedule::Every { .. } => "every",
            Schedule::Cron { .. } => "cron",
        };
        let texts = [
            Some(&job.name),
            job.description.as_ref(),
            Some(&job.message),
        ];
        (enabled == Listed::All || job.enabled == (enabled == Listed::Enabled))
            && is(&params.schedule_kind, kind)
            && is(&params.agent_id, &call.settings.agents.of(&job.key()).id)
            && is(
                &params.last_run_status,
                job.last_run
                    .as_ref()
                    .map_or("unknown", |it| it.status.into()),
            )
            && texts
                .iter()
                .flatten()
                .any(|it| it.to_lowercase().contains(&query))
    });
    match params.sort_by {
        Some(SortBy::UpdatedAtMs) => jobs.sort_by_key(|it| it.updated_at),
        Some(SortBy::Name) => jobs.sort_by_cached_key(|it| it.name.to_lowercase()),
        Some(SortBy::NextRunAtMs) | None => {}
    }
    if params.sort_dir == Some(SortDir::Desc) {
        jobs.reverse();
    }
    let (offset, limit) = (
        params.offset.map_or(0, Int::size),
        params.limit.map_or(DEFAULT_JOBS, Int::size),
    );
    let paging = paging(offset, limit, jobs.len());
    let page = jobs.into_iter().skip(offset).take(limit);
    Ok(object! { jobs: Vec::from_iter(page.map(|job| view(call, job))), ..paging })
}

pub async fn get(call: Call<'_>, params: IdParams) -> Result<impl Payload> {
    let job = call
        .service
        .jobs(call.settings, call.caller)
        .get(&params.id)
        .await?;
    Ok(view(call, job))
}

pub async fn runs(call: Call<'_>, params: RunsParams) -> Result<impl Payload> {
    let filter = JobRunFilter {
        job: params.id.as_deref(),
        status: match params.status.as_deref() {
            None | Some("all") => None,
            Some("ok") => Some(JobStatus::Ok),
            Some("error") => Some(JobStatus::Error),
            Some("skipped") => Some(JobStatus::Skipped),
            Some(_) => return Err(call.invalid("status: must be all, ok, error or skipped")),
        },
        oldest_first: params.sort_dir == Some(SortDir::Asc),
        offset: params.offset.map_or(0, |Int(it)| it),
        limit: params.limit.map_or(DEFAULT_RUNS, |Int(it)| it),
    };
    let (runs, total) = call
        .service
        .jobs(call.settings, call.caller)
        .runs(&filter)
        .await?;
    let entries = Vec::from_iter(
        runs.into_iter()
            .map(|run| object! { action: "finished", ..run }),
    );
    Ok(object! { entries, ..paging(filter.offset as usize, filter.limit as usize, total as usize) })
}

pub async fn add(call: Call<'_>, params: AddParams) -> Result<impl Payload> {
    let fields = JobFields {
        name: params.name,
        description: params.description,
        enabled: params.enabled,
        delete_after_run: params.delete_after_run,
        schedule: Some(params.schedule),
        agent_id: params.agent_id.map(String::from),
        session_key: params.session_key.map(String::from),
        session_target: params.session_target.map(String::from),
        payload: Some(params.payload),
        delivery: params.delivery,
        trigger: None,
    };
    let key = params.declaration_key.map(String::from);
    Ok(view(
        call,
        change(call, JobChange::Add { key, fields }).await?.0,
    ))
}

pub async fn update(call: Call<'_>, params: UpdateParams) -> Result<impl Payload> {
    let (id, fields) = (params.id.into(), params.patch);
    Ok(view(
        call,
        change(call, JobChange::Edit { id, fields }).await?.0,
    ))
}

pub async fn remove(call: Call<'_>, params: IdParams) -> Result<impl Payload> {
    let (_, removed) = change(
        call,
        JobChange::Remove {
            id: params.id.into(),
        },
    )
    .await?;
    Ok(object! { ok: true, removed })
}

pub async fn run(call: Call<'_>, params: RunParams) -> Result<impl Payload> {
    let not_run = |reason: &'static str| Either::Right(object! { ok: true, ran: false, reason });
    let job = call
        .service
        .jobs(call.settings, call.caller)
        .get(&params.id)
        .await?;
    match params.mode {
        // A job that is due starts by itself.
        Some(RunMode::Due) => {
            return Ok(not_run(if job.firing.is_some() {
                "already-running"
            } else {
                "not-due"
            }));
        }
        Some(RunMode::IfEnabled) if !job.enabled => return Ok(not_run("disabled")),
        _ => {}
    }
    let (job, has_begun) = change(call, JobChange::Run { id: job.id }).await?;
    Ok(match job.firing.filter(|_| has_begun) {
        Some(firing) => Either::Left(object! { ok: true, enqueued: true, run_id: firing.run_id }),
        None => not_run("already-running"),
    })
}
