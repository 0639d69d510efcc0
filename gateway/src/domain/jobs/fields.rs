//! What a user or a model may set of a job. A field that is left out keeps its value.

use claw_config::{CronConfig, ThinkingLevel};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Job, PayloadKind, Schedule, ScheduleFields};
use crate::domain::{Caller, Error, Result};
use crate::transcript::headline;

const MAX_NAME_CHARS: usize = 200;
const DERIVED_NAME_CHARS: usize = 60;
const MAX_DESCRIPTION_CHARS: usize = 2000;
const MAX_MESSAGE_CHARS: usize = 16_000;
const MAX_KEY_CHARS: usize = 512;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobFields {
    pub name: Option<String>,
    pub description: Option<String>,
    pub enabled: Option<bool>,
    pub delete_after_run: Option<bool>,
    pub schedule: Option<ScheduleFields>,
    pub agent_id: Option<String>,
    pub session_key: Option<String>,
    pub session_target: Option<String>,
    pub payload: Option<PayloadFields>,
    pub delivery: Option<DeliveryFields>,
    #[schemars(skip)]
    pub trigger: Option<Value>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PayloadFields {
    pub kind: Option<PayloadKind>,
    pub message: Option<String>,
    pub text: Option<String>,
    #[serde(default, deserialize_with = "crate::json::nullable")]
    pub model: Option<Option<String>>,
    #[serde(default, deserialize_with = "crate::json::nullable")]
    pub thinking: Option<Option<ThinkingLevel>>,
    pub timeout_seconds: Option<u32>,
    #[schemars(skip)]
    pub tools_allow: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct DeliveryFields {
    pub mode: Option<String>,
    pub channel: Option<String>,
    pub to: Option<String>,
}

fn invalid(problem: &str) -> Error {
    Error::Invalid(problem.to_owned())
}

fn checked(field: &str, text: &str, max_chars: usize) -> Result<String> {
    if text.chars().nth(max_chars).is_some() {
        return Err(invalid(&format!(
            "{field}: must be at most {max_chars} characters"
        )));
    }
    match text.contains('\0') {
        true => Err(invalid(&format!("{field}: must not contain NUL"))),
        false => Ok(text.trim().to_owned()),
    }
}

impl DeliveryFields {
    /// Whoever names another place for a result must not be told that it worked.
    pub fn check(&self) -> Result<()> {
        let is_one_of = |text: &Option<String>, names: &[&str]| {
            text.as_deref().is_none_or(|it| names.contains(&it.trim()))
        };
        let is_supported = is_one_of(&self.mode, &["announce", "none"])
            && is_one_of(&self.channel, &["", "last", "webchat"])
            && is_one_of(&self.to, &[""]);
        is_supported.then_some(()).ok_or_else(|| {
            invalid("delivery: a result goes to the session of its run, and to no webhook, channel or recipient")
        })
    }
}

impl JobFields {
    /// The caller's new job. It has no session until [`Self::place`] is applied.
    pub fn create(
        &self,
        id: String,
        caller: &Caller,
        zone: &str,
        now: i64,
        config: &CronConfig,
    ) -> Result<Job> {
        if self.schedule.is_none() {
            return Err(invalid("a job needs a schedule"));
        }
        let mut job = Job {
            id,
            tenant: caller.tenant.clone(),
            user_id: caller.user_id().to_owned(),
            rev: 0,
            name: String::new(),
            description: None,
            enabled: true,
            delete_after_run: true,
            schedule: Schedule::At { at: String::new() },
            time_zone: zone.to_owned(),
            session: String::new(),
            session_target: String::new(),
            payload_kind: PayloadKind::AgentTurn,
            message: String::new(),
            model: None,
            had_model: false,
            thinking: None,
            timeout_seconds: None,
            announces: true,
            created_at: now,
            updated_at: now,
            next_at: None,
            firing: None,
            last_run: None,
            failures: 0,
        };
        self.apply(&mut job, zone, now, config)?;
        Ok(job)
    }

    /// `zone` is the user's as of now.
    pub fn apply(&self, job: &mut Job, zone: &str, now: i64, config: &CronConfig) -> Result<()> {
        if self.trigger.is_some() {
            return Err(invalid("trigger: a job runs by its schedule alone"));
        }
        if let Some(payload) = &self.payload {
            job.had_model |= job.model.is_some();
            payload.apply(job)?;
        }
        if job.message.is_empty() {
            return Err(invalid("payload.message: must say what the agent is to do"));
        }
        if let Some(name) = &self.name {
            job.name = headline(&checked("name", name, MAX_NAME_CHARS)?, MAX_NAME_CHARS);
        }
        if job.name.is_empty() {
            job.name = headline(&job.message, DERIVED_NAME_CHARS);
        }
        if let Some(text) = &self.description {
            job.description = Some(checked("description", text, MAX_DESCRIPTION_CHARS)?)
                .filter(|it| !it.is_empty());
        }
        if let Some(delivery) = &self.delivery {
            delivery.check()?;
            job.announces = delivery
                .mode
                .as_ref()
                .map_or(job.announces, |it| it.trim() != "none");
        }
        job.delete_after_run = self.delete_after_run.unwrap_or(job.delete_after_run);
        job.updated_at = now;
        self.plan(job, zone, now, config)
    }

    fn plan(&self, job: &mut Job, zone: &str, now: i64, config: &CronConfig) -> Result<()> {
        let (was_enabled, before) = (job.enabled, job.schedule.clone());
        job.enabled = self.enabled.unwrap_or(job.enabled);
        if let Some(schedule) = &self.schedule {
            job.schedule = schedule.resolve(zone, now, config.min_interval_ms())?;
            job.time_zone = match &job.schedule {
                Schedule::Cron { tz, .. } => tz.clone(),
                _ => zone.to_owned(),
            };
        }
        if !job.enabled {
            job.next_at = None;
            job.firing
                .take_if(|it| it.send_at.is_some() && !it.is_manual);
        } else if !was_enabled || job.schedule != before {
            (job.next_at, job.failures) = (Some(job.schedule.first(now, zone)?), 0);
        }
        Ok(())
    }

    /// The job's `sessionTarget`, and its session as a user would spell it. `None` if neither changes.
    pub fn place(&self, job: &Job) -> Result<Option<(String, String)>> {
        let text = |field, it: &Option<String>| {
            let text = checked(field, it.as_deref().unwrap_or_default(), MAX_KEY_CHARS)?;
            Ok::<_, Error>(Some(text).filter(|it| !it.is_empty()))
        };
        let key = text("sessionKey", &self.session_key)?;
        let is_new = job.session.is_empty();
        let target = match text("sessionTarget", &self.session_target)? {
            Some(target) => target,
            None if key.is_some() => "current".to_owned(),
            None if is_new && job.payload_kind == PayloadKind::SystemEvent => "main".to_owned(),
            None if is_new => "isolated".to_owned(),
            None if self.agent_id.is_some() => job.session_target.clone(),
            None => return Ok(None),
        };
        let session = match (target.as_str(), target.strip_prefix("session:")) {
            ("isolated", _) => format!("cron:{}", job.id),
            ("main", _) => "main".to_owned(),
            ("current", _) => {
                let kept = (job.session_target == "current").then(|| job.session.clone());
                key.or(kept)
                    .ok_or_else(|| invalid("sessionTarget: current needs a sessionKey"))?
            }
            (_, Some(key)) if !key.trim().is_empty() => key.to_owned(),
            _ => {
                return Err(invalid(
                    "sessionTarget: must be main, isolated, current or session:KEY",
                ));
            }
        };
        Ok(Some((target, session)))
    }
}

impl PayloadFields {
    fn apply(&self, job: &mut Job) -> Result<()> {
        if self.tools_allow.is_some() {
            return Err(invalid(
                "payload.toolsAllow: a job cannot restrict its tools: set them for its agent",
            ));
        }
        job.payload_kind = self.kind.unwrap_or(job.payload_kind);
        if let Some(message) = self.message.as_ref().or(self.text.as_ref()) {
            job.message = checked("payload.message", message, MAX_MESSAGE_CHARS)?;
        }
        if let Some(model) = &self.model {
            let model = checked(
                "payload.model",
                model.as_deref().unwrap_or_default(),
                MAX_KEY_CHARS,
            )?;
            job.model = Some(model).filter(|it| !it.is_empty());
        }
        job.thinking = self.thinking.unwrap_or(job.thinking);
        job.timeout_seconds = self
            .timeout_seconds
            .or(job.timeout_seconds)
            .filter(|&it| it > 0);
        Ok(())
    }
}
