//! A job, and the states that it goes through.

use claw_config::{CronConfig, ThinkingLevel};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Schedule, local_time};
use crate::domain::{Message, Origin, ResultFor, RunOptions, SessionKey, Tenant};

/// The least time until the next run, after one failure in a row, after two, and so on.
const PAUSES_AFTER_FAILURE_MS: [i64; 5] = [30_000, 60_000, 300_000, 900_000, 3_600_000];
const SHORTEST_RETRY_MS: i64 = 1000;
const LONGEST_RETRY_MS: i64 = 15_000;

/// This JSON is stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    #[serde(skip)]
    pub id: String,
    #[serde(skip)]
    pub tenant: Tenant,
    /// As `Caller::user_id` gives it.
    #[serde(skip)]
    pub user_id: String,
    /// 0 until it is stored.
    #[serde(skip)]
    pub rev: i64,

    pub name: String,
    pub description: Option<String>,
    pub enabled: bool,
    pub delete_after_run: bool,
    pub schedule: Schedule,
    pub time_zone: String,
    /// The canonical key of the session that it runs in.
    pub session: String,
    /// `main`, `isolated`, `current` or `session:KEY`.
    pub session_target: String,
    pub payload_kind: PayloadKind,
    pub message: String,
    pub model: Option<String>,
    /// Its session may still have that model, which must then be cleared.
    #[serde(default)]
    pub had_model: bool,
    pub thinking: Option<ThinkingLevel>,
    pub timeout_seconds: Option<u32>,
    /// Whether a result marks its session as unread.
    pub announces: bool,
    pub created_at: i64,
    pub updated_at: i64,

    pub next_at: Option<i64>,
    pub firing: Option<Firing>,
    pub last_run: Option<JobRun>,
    pub failures: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PayloadKind {
    AgentTurn,
    SystemEvent,
}

/// A run that is due or in progress. A job has one at a time.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Firing {
    /// The idempotency key. Every pod derives the same one, and sends it to the same session.
    pub run_id: String,
    pub session: String,
    pub due_at: i64,
    pub is_manual: bool,
    /// When to try to send it, or `None` once it is sent.
    pub send_at: Option<i64>,
    pub sent_at: Option<i64>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum JobStatus {
    Ok,
    Error,
    /// The run was aborted, or its session was deleted.
    Skipped,
}

/// How one run went. This JSON is stored.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobRun {
    pub ts: i64,
    pub job_id: String,
    pub job_name: String,
    pub status: JobStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub run_id: String,
    pub session_key: String,
    pub run_at_ms: i64,
    pub duration_ms: i64,
}

/// What a user can do to their jobs. `F` is what they set.
pub enum JobChange<F> {
    /// The same `key` adds one job, however often it is sent.
    Add {
        key: Option<String>,
        fields: F,
    },
    Edit {
        id: String,
        fields: F,
    },
    Remove {
        id: String,
    },
    Run {
        id: String,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobAction {
    Added,
    Updated,
    Removed,
    Started,
    Finished,
}

/// What a job's user is told. Pods exchange this JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobEvent {
    pub key: SessionKey,
    pub user_id: String,
    pub job_id: String,
    pub action: JobAction,
    pub next_at: Option<i64>,
    pub run: Option<JobRun>,
}

impl Job {
    pub fn key(&self) -> SessionKey {
        SessionKey::new(self.tenant.clone(), &self.session)
    }

    pub fn key_of(&self, firing: &Firing) -> SessionKey {
        SessionKey::new(self.tenant.clone(), &firing.session)
    }

    pub fn is_isolated(&self) -> bool {
        self.session_target == "isolated"
    }

    /// When there is next something to do, unless the job waits for the end of a run.
    pub fn wake_at(&self) -> Option<i64> {
        self.firing.as_ref().map_or(self.next_at, |it| it.send_at)
    }

    pub fn open_run(&self) -> Option<&Firing> {
        self.firing.as_ref().filter(|it| it.send_at.is_none())
    }

    /// Whoever changes a job calls this first, because a pod may have sent the due run already
    /// and died. All missed times become one run.
    pub fn begin_if_due(&mut self, now: i64, config: &CronConfig) {
        if let (None, Some(due_at)) = (&self.firing, self.next_at.filter(|&at| at <= now)) {
            self.begin(format!("cron:{}:{due_at}", self.id), due_at, false);
            self.next_at = self
                .schedule
                .next(now.max(due_at + config.min_interval_ms() - 1));
        }
    }

    /// Returns false if a run is due or in progress already.
    pub fn begin_now(&mut self, now: i64) -> bool {
        let is_idle = self.firing.is_none();
        if is_idle {
            self.begin(format!("cron:{}:manual-{now}", self.id), now, true);
        }
        is_idle
    }

    fn begin(&mut self, run_id: String, due_at: i64, is_manual: bool) {
        self.firing = Some(Firing {
            run_id,
            session: self.session.clone(),
            due_at,
            is_manual,
            send_at: Some(due_at),
            sent_at: None,
        });
    }

    pub fn note_sent(&mut self, now: i64) {
        if let Some(firing) = &mut self.firing {
            (firing.send_at, firing.sent_at) = (None, Some(now));
        }
    }

    /// The later the run already is, the longer until the next try.
    pub fn put_off(&mut self, now: i64) {
        if let Some(firing) = &mut self.firing {
            let pause = ((now - firing.due_at) / 4).clamp(SHORTEST_RETRY_MS, LONGEST_RETRY_MS);
            firing.send_at = Some(now + pause);
        }
    }

    /// Records the end of the run. Returns whether the job has done its work, and is to be deleted.
    pub fn finish(&mut self, run: JobRun, config: &CronConfig) -> bool {
        let is_manual = self.firing.take().is_some_and(|it| it.is_manual);
        let (now, status) = (run.ts, run.status);
        self.last_run = Some(run);
        self.failures = match status {
            JobStatus::Ok => 0,
            JobStatus::Error => self.failures + 1,
            JobStatus::Skipped => self.failures,
        };
        if !self.enabled {
            return false;
        }
        let mut earliest = now;
        if status == JobStatus::Error {
            let place = (self.failures as usize).min(PAUSES_AFTER_FAILURE_MS.len());
            earliest += PAUSES_AFTER_FAILURE_MS[place - 1];
        }
        self.next_at = match self.next_at {
            _ if status == JobStatus::Error && self.failures >= config.pause_after_failures() => {
                None
            }
            // Times that passed during the run are left out.
            Some(at) if at <= earliest && self.schedule.repeats() => self.schedule.next(earliest),
            None if status == JobStatus::Error && !is_manual => Some(earliest),
            planned => planned,
        };
        self.enabled = self.next_at.is_some();
        !self.enabled && status == JobStatus::Ok && self.delete_after_run
    }

    pub fn message_for(&self, firing: &Firing) -> Message {
        let (id, name, message) = (&self.id, &self.name, &self.message);
        let due = local_time(firing.due_at, &self.time_zone);
        let text = format!(
            "[cron:{id} {name}] {message}\n\n(This scheduled job was due on {due}. Do it now, and answer with the result or the reminder.)"
        );
        let options = RunOptions {
            thinking: self.thinking,
            timeout_ms: self.timeout_seconds.map(|it| 1000 * u64::from(it)),
            starts_afresh: self.is_isolated(),
            result_for: self.announces.then(|| self.result_for()),
            ..RunOptions::unattended(Origin::Schedule)
        };
        Message::plain(self.key_of(firing), firing.run_id.clone(), text, options)
    }

    pub fn result_for(&self) -> ResultFor {
        ResultFor {
            user_id: self.user_id.clone(),
            title: self.name.clone(),
        }
    }

    pub fn event(&self, action: JobAction) -> JobEvent {
        JobEvent {
            key: self.key(),
            user_id: self.user_id.clone(),
            job_id: self.id.clone(),
            action,
            next_at: self.next_at,
            run: self
                .last_run
                .clone()
                .filter(|_| matches!(action, JobAction::Finished)),
        }
    }
}
