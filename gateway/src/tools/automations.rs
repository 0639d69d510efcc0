//! The `automations` tool, with which the agent manages its user's scheduled jobs.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::ToolHost;
use super::definition::{About, Outcome, non_blank, schema};
use crate::domain::{Job, JobChange, JobFields, PayloadFields, ScheduleFields, local_time};
use crate::transcript::headline;

const LISTED_MESSAGE_CHARS: usize = 120;

pub const ABOUT: About = About {
    label: "Schedules",
    description: "Sets reminders and scheduled jobs for the user, and lists, changes or removes them. \
        When a job is due, you get its message in this chat and answer it.",
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    action: Action,
    #[serde(alias = "id")]
    job_id: Option<String>,
    #[serde(alias = "patch")]
    job: Option<Fields>,
    /// Models often put a job's fields beside `action`.
    #[serde(flatten)]
    beside: Fields,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    #[serde(alias = "status")]
    List,
    Get,
    Add,
    Update,
    Remove,
    Run,
    Runs,
}

/// A job from a chat always runs in that chat, so the model has no say in its session or delivery.
#[derive(Default, Deserialize)]
struct Fields {
    name: Option<String>,
    enabled: Option<bool>,
    schedule: Option<ScheduleFields>,
    payload: Option<Payload>,
    #[serde(flatten)]
    flat_payload: Payload,
}

#[derive(Default, Deserialize)]
struct Payload {
    message: Option<String>,
    text: Option<String>,
}

impl Payload {
    fn message(&self) -> Option<&str> {
        non_blank(&self.message).or(non_blank(&self.text))
    }
}

impl Fields {
    fn message(&self) -> Option<&str> {
        self.payload
            .as_ref()
            .and_then(Payload::message)
            .or(self.flat_payload.message())
    }

    fn or(self, other: Self) -> JobFields {
        let message = self.message().or(other.message()).map(str::to_owned);
        let mut schedules = [self.schedule, other.schedule].into_iter().flatten();
        JobFields {
            name: non_blank(&self.name)
                .or(non_blank(&other.name))
                .map(str::to_owned),
            enabled: self.enabled.or(other.enabled),
            schedule: schedules.find(|it| !it.is_blank()),
            payload: Some(PayloadFields {
                message,
                ..PayloadFields::default()
            }),
            ..JobFields::default()
        }
    }
}

pub fn parameters() -> Value {
    let text = |description: &str| json!({"type": "string", "description": description});
    let schedule = json!({
        "kind": {"type": "string", "enum": ["at", "every", "cron"], "description": "at: once. every: at an interval. cron: at set times of day"},
        "at": text("A delay such as 20m or 3h, or the user's local time such as 2030-12-31T09:00"),
        "everyMs": {"type": "integer"},
        "expr": text("Five cron fields in the user's local time. Weekdays at 8 is: 0 8 * * 1-5"),
        "tz": text("Only if the user names another time zone"),
    });
    let job = json!({
        "name": {"type": "string"},
        "schedule": schema(schedule, &["kind"]),
        "payload": schema(json!({"message": text("What you are to do then, such as: Remind me to call Ann")}), &["message"]),
        "enabled": {"type": "boolean", "description": "False pauses it"},
    });
    let properties = json!({
        "action": {"type": "string", "enum": ["add", "list", "get", "update", "remove", "run", "runs"]},
        "job": schema(job, &[]),
        "jobId": text("From list. Not for add"),
    });
    schema(properties, &["action"])
}

pub async fn call(arguments: Map<String, Value>, zone: &str, host: &impl ToolHost) -> Outcome {
    let request = Value::Object(arguments);
    let arguments: Arguments = serde_path_to_error::deserialize(&request)
        .map_err(|error| format!("The arguments are not valid: {error}"))?;
    let id = non_blank(&arguments.job_id).filter(|it| !it.contains('\0'));
    let id = id
        .map(str::to_owned)
        .ok_or("This action needs a jobId. The action list gives them.");
    let fields = arguments.job.unwrap_or_default().or(arguments.beside);
    let (change, done) =
        match arguments.action {
            Action::List => {
                let jobs = host.jobs().await?;
                return Ok(Value::from_iter(
                    jobs.iter()
                        .map(|it| describe(it, zone, LISTED_MESSAGE_CHARS)),
                )
                .to_string());
            }
            Action::Get => {
                let (id, jobs) = (id?, host.jobs().await?);
                let job = jobs
                    .iter()
                    .find(|it| it.id == id)
                    .ok_or("The user has no job with this id.")?;
                return Ok(describe(job, zone, job.message.len()).to_string());
            }
            Action::Runs => {
                let runs = host.job_runs(id.ok().as_deref()).await?.into_iter().map(|run| {
                let (at, result) = (local_time(run.run_at_ms, zone), run.error.or(run.summary));
                json!({"name": run.job_name, "at": at, "status": run.status, "result": result})
            });
                return Ok(Value::from_iter(runs).to_string());
            }
            Action::Add => {
                let key = Some(request.to_string());
                (
                    JobChange::Add { key, fields },
                    "It is scheduled. Tell the user when it runs.",
                )
            }
            Action::Update => (JobChange::Edit { id: id?, fields }, "It is changed."),
            Action::Remove => (JobChange::Remove { id: id? }, "It is removed."),
            Action::Run => (
                JobChange::Run { id: id? },
                "It runs as soon as its chat is free.",
            ),
        };
    let job = host.change_job(change, zone).await?;
    Ok(format!(
        "{done}\n{}",
        describe(&job, zone, LISTED_MESSAGE_CHARS)
    ))
}

fn describe(job: &Job, zone: &str, message_chars: usize) -> Value {
    let mut described = json!({
        "jobId": job.id,
        "name": job.name,
        "schedule": job.schedule.in_words(zone),
        "nextRun": job.next_at.map(|at| local_time(at, zone)),
        "enabled": job.enabled,
        "message": headline(&job.message, message_chars),
    });
    if let Some(error) = job.last_run.as_ref().and_then(|it| it.error.as_deref()) {
        described["lastError"] = error.into();
    }
    described
}
