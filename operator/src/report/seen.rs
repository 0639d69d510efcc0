//! What the pods' answers and the backup's CronJob say.

use serde_json::Value;

use crate::object::{Component, Names, Objects, items};
use crate::pods::{GatewayPod, PodStatus};
use crate::problem::Problem;
use crate::resource::{ConditionType, Status};

const REFUSED: &str = "SettingsRefused";

pub struct Seen<'a> {
    pub live: &'a Objects,
    pub pods: &'a [GatewayPod],
    /// That of the newest settings.
    pub settings_id: Option<&'a str>,
}

/// Why the pods refused the newest settings, when they were last asked.
pub fn refusal_in(status: &Status) -> Option<&str> {
    let degraded = status.true_condition(ConditionType::Degraded)?;
    (degraded.reason == REFUSED).then_some(&degraded.message)
}

fn earlier_fault(previous: &Status, type_: ConditionType) -> Option<String> {
    Some(previous.true_condition(type_)?.message.clone())
}

impl Seen<'_> {
    fn answers(&self) -> impl Iterator<Item = &PodStatus> {
        self.pods.iter().filter_map(|pod| pod.status.as_ref())
    }

    pub(super) fn pods_behind(&self) -> i32 {
        let behind = self
            .answers()
            .filter(|it| it.settings_id.as_deref() != self.settings_id);
        behind.count() as i32
    }

    /// Whether a pod is about to answer differently.
    pub fn is_unsettled(&self) -> bool {
        self.answers().any(|it| {
            let is_behind = it.settings_id.as_deref() != self.settings_id;
            it.unreachable_models.is_none() || (is_behind && it.settings_refusal.is_none())
        })
    }

    /// While no pod answers, their last word holds.
    pub(super) fn refusal(&self, previous: &Status, wanted_pods: i32) -> Option<Problem> {
        let message = match self.answers().next() {
            None if wanted_pods > 0 => refusal_in(previous)?,
            _ => self
                .answers()
                .find_map(|it| it.settings_refusal.as_deref())?,
        };
        Some(Problem::new(REFUSED, message))
    }

    pub(super) fn unreachable_models(&self, previous: &Status) -> Option<String> {
        let mut checked = self
            .answers()
            .filter_map(|it| it.unreachable_models.as_ref())
            .peekable();
        if checked.peek().is_none() && !self.pods.is_empty() {
            return earlier_fault(previous, ConditionType::ModelsUnreachable);
        }
        checked
            .find(|faults| !faults.is_empty())
            .map(|faults| faults.join("; "))
    }

    fn backup_status(&self, names: Names) -> Option<&Value> {
        Some(&self.live.get(&names.workload(Component::Backup))?["status"])
    }

    pub(super) fn last_backup_time(&self, names: Names) -> Option<String> {
        Some(
            self.backup_status(names)?["lastSuccessfulTime"]
                .as_str()?
                .to_owned(),
        )
    }

    pub(super) fn backup_failure(&self, names: Names, previous: &Status) -> Option<String> {
        let status = self.backup_status(names)?;
        if items(&status["active"]).next().is_some() {
            return earlier_fault(previous, ConditionType::BackupFailed);
        }
        // Both are in UTC and in one format, so they compare as text.
        let due = status["lastScheduleTime"].as_str()?;
        let job = names.workload(Component::Backup);
        (status["lastSuccessfulTime"].as_str() < Some(due))
            .then(|| format!("the backup that was due at {due} failed: see the last Job of {job}"))
    }
}
