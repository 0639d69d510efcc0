//! Reading and changing a user's jobs, which requests and the agent's tool share.

use claw_config::CronConfig;
use jiff::tz::TimeZone;
use serde_json::json;
use xxhash_rust::xxh3::xxh3_64;

use crate::cluster::Announcement;
use crate::domain::{
    Caller, Error, Job, JobAction, JobChange, JobFields, JobRun, Limit, Permission, Result,
};
use crate::settings::Settings;
use crate::shares::count_refusal;
use crate::store::JobRunFilter;
use crate::transcript::new_id;
use crate::writer::Writer;

const TRIES: usize = 10;

/// One user's jobs. Nobody else sees them, whatever their scope.
pub struct UserJobs<'a> {
    pub writer: &'a Writer,
    pub settings: &'a Settings,
    pub caller: &'a Caller,
}

pub struct ChangedJob {
    pub job: Job,
    /// False if the job was added before, or could not be run because it is running.
    pub is_changed: bool,
}

impl Writer {
    pub fn announce_job(&self, job: &Job, action: JobAction) {
        self.bus
            .publish(Announcement::Job(job.event(action).into()));
    }
}

impl UserJobs<'_> {
    /// The next to run comes first.
    pub async fn list(&self) -> Result<Vec<Job>> {
        self.caller.require(Permission::Read)?;
        let (tenant, user_id) = (&self.caller.tenant, self.caller.user_id());
        let mut jobs = self.writer.store.jobs(tenant, user_id).await?;
        jobs.sort_by_key(|it| (it.next_at.unwrap_or(i64::MAX), it.created_at, it.id.clone()));
        Ok(jobs)
    }

    pub async fn get(&self, id: &str) -> Result<Job> {
        self.caller.require(Permission::Read)?;
        let (tenant, user_id) = (&self.caller.tenant, self.caller.user_id());
        let job = self.writer.store.job(tenant, user_id, id).await?;
        job.ok_or_else(|| Error::JobNotFound(id.to_owned()))
    }

    pub async fn runs(&self, filter: &JobRunFilter<'_>) -> Result<(Vec<JobRun>, i64)> {
        self.caller.require(Permission::Read)?;
        let (tenant, user_id) = (&self.caller.tenant, self.caller.user_id());
        Ok(self.writer.store.job_runs(tenant, user_id, filter).await?)
    }

    pub async fn change(&self, change: &JobChange<JobFields>) -> Result<ChangedJob> {
        self.caller.require(Permission::Write)?;
        let (id, name, action) = match change {
            JobChange::Add { key, fields } => return self.add(key.as_deref(), fields).await,
            JobChange::Edit { id, .. } => (id, "cron.update", JobAction::Updated),
            JobChange::Remove { id } => (id, "cron.remove", JobAction::Removed),
            JobChange::Run { id } => (id, "cron.run", JobAction::Updated),
        };
        for _ in 0..TRIES {
            let (mut job, now) = (self.get(id).await?, self.writer.membership.now_ms());
            job.begin_if_due(now, self.config());
            match change {
                JobChange::Edit { fields, .. } => {
                    let zone = self.zone(Some(&job.time_zone));
                    fields.apply(&mut job, &zone, now, self.config())?;
                    self.place(&mut job, fields)?;
                }
                JobChange::Run { .. } => {
                    self.require_enabled()?;
                    if !job.begin_now(now) {
                        return Ok(ChangedJob {
                            job,
                            is_changed: false,
                        });
                    }
                }
                _ => {}
            }
            let record = self.caller.audit_record(name, None, json!({"jobId": id}));
            let deletes = matches!(change, JobChange::Remove { .. });
            if self
                .writer
                .store
                .save_job(&job, deletes, None, Some(&record))
                .await?
            {
                self.writer.announce_job(&job, action);
                return Ok(ChangedJob {
                    job,
                    is_changed: true,
                });
            }
        }
        Err(Error::Unavailable(
            "the job is being changed by other requests".to_owned(),
        ))
    }

    async fn add(&self, key: Option<&str>, fields: &JobFields) -> Result<ChangedJob> {
        self.require_enabled()?;
        let (caller, now) = (self.caller, self.writer.membership.now_ms());
        let source = json!([
            caller.tenant,
            caller.user_id(),
            key.map_or_else(new_id, str::to_owned)
        ]);
        let id = format!("{:016x}", xxh3_64(source.to_string().as_bytes()));
        let agent = self
            .settings
            .agent_for(caller, fields.agent_id.as_deref())?;
        let zone = self.zone(agent.user_timezone.as_ref());
        let mut job = fields.create(id, caller, &zone, now, self.config())?;
        self.place(&mut job, fields)?;
        let record = caller.audit_record("cron.add", None, json!({"jobId": job.id}));
        let adding = self
            .writer
            .store
            .add_job(&job, self.config().max_jobs(), &record);
        match adding.await.map_err(Error::from) {
            Ok(true) => self.writer.announce_job(&job, JobAction::Added),
            Ok(false) => {
                return Ok(ChangedJob {
                    job: self.get(&job.id).await?,
                    is_changed: false,
                });
            }
            Err(error) => {
                if matches!(error, Error::TooManyJobs(_)) {
                    count_refusal(Limit::MaxJobs);
                }
                return Err(error);
            }
        }
        Ok(ChangedJob {
            job,
            is_changed: true,
        })
    }

    /// Gives the job its session, and checks its model.
    fn place(&self, job: &mut Job, fields: &JobFields) -> Result<()> {
        if let Some((target, spelling)) = fields.place(job)? {
            let before = job.key();
            let kept = before
                .agent_id()
                .filter(|_| !spelling.starts_with("agent:"));
            let agent = fields.agent_id.as_deref().or(kept);
            let key = self
                .settings
                .session_key_for(self.caller, &spelling, agent)?;
            self.settings.agent_for(self.caller, key.agent_id())?;
            (job.session_target, job.session) = (target, key.as_str().to_owned());
        }
        let problem = match &job.model {
            Some(_) if !job.is_isolated() => "only an isolated job can have a model of its own",
            Some(name) if fields.payload.is_some() && !self.may_use_model(name) => {
                "there is no such model: models.list has the choices"
            }
            _ => return Ok(()),
        };
        Err(Error::Invalid(format!("payload.model: {problem}")))
    }

    fn may_use_model(&self, name: &str) -> bool {
        let agents = &self.settings.agents;
        let found = agents.models.find(name);
        !agents
            .usable_among(found.as_slice(), &self.caller.groups)
            .is_empty()
    }

    /// The time zone of the caller's client, or else `otherwise`, or else UTC.
    fn zone(&self, otherwise: Option<&String>) -> String {
        let names = self.caller.time_zone.iter().chain(otherwise);
        let known = names
            .map(|it| it.trim())
            .find(|it| TimeZone::get(it).is_ok());
        known.unwrap_or("UTC").to_owned()
    }

    fn config(&self) -> &CronConfig {
        &self.settings.config.cron
    }

    fn require_enabled(&self) -> Result<()> {
        let off = || Error::Invalid("scheduled jobs are turned off (cron.enabled)".to_owned());
        self.config().is_enabled().then_some(()).ok_or_else(off)
    }
}
