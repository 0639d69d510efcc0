//! Dumps of the managed Postgres, and the way back from one.

use serde_json::{Value, json};

use super::backing::VOLUME_SIZE;
use super::builder::Builder;
use super::pod::{Pod, resources, secret_variable};
use crate::object::{Component, Key};
use crate::resource::S3;

const BACKUP: Component = Component::Backup;
const SCHEDULE: &str = "0 3 * * *";
const KEEP: i32 = 7;
const RCLONE_IMAGE: &str = "docker.io/rclone/rclone:1.73";
/// A Job whose pod can never start must fail too, or no later one would run.
const TIME_LIMIT_SECONDS: u32 = 6 * 3600;

impl Builder<'_> {
    pub(super) fn backup(&mut self) {
        let (names, database) = (self.valid.names, &self.valid.spec.database);
        let backup = database.backup.clone().unwrap_or_default();
        if backup.enabled == Some(false) {
            return;
        }
        let keep = backup.keep.unwrap_or(KEEP);
        let (mut dump, mut restore) = (
            vec![self.with_postgres("dump", keep)],
            vec![self.with_postgres("restore", keep)],
        );
        let mut volume = json!({"name": "backup", "emptyDir": {}});
        if let Some(s3) = &backup.s3 {
            dump.push(self.with_bucket("upload", keep, s3));
            restore.insert(0, self.with_bucket("download", keep, s3));
        } else {
            let (own, like) = (
                backup.storage.unwrap_or_default(),
                database.storage.clone().unwrap_or_default(),
            );
            let claim = json!({"spec": {
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": own.class_name.or(like.class_name),
                "resources": {"requests": {"storage": own.size.or(like.size).as_deref().unwrap_or(VOLUME_SIZE)}},
            }});
            self.add(BACKUP, names.backup_volume(), claim);
            volume = json!({"name": "backup", "persistentVolumeClaim": {"claimName": names.backup_volume().name}});
        }
        let schedule = backup.schedule.as_deref();
        self.cron_job(
            names.workload(BACKUP),
            Some(schedule.unwrap_or(SCHEDULE)),
            dump,
            &volume,
        );
        self.cron_job(names.restore(), None, restore, &volume);
    }

    /// The steps run one after another. Without a `schedule`, it runs only when a user says so.
    fn cron_job(&mut self, key: Key, schedule: Option<&str>, steps: Vec<Value>, volume: &Value) {
        let (mut template, mut containers) = (Value::Null, Vec::new());
        for container in steps {
            let name = container["args"][0].clone();
            template = self.template(Pod {
                component: BACKUP,
                container,
                files: vec![],
                volumes: vec![volume.clone()],
                mounts: vec![json!({"name": "backup", "mountPath": "/backup"})],
                inputs: Value::Null,
            });
            containers.push_mut(template["spec"]["containers"][0].take())["name"] = name;
        }
        let pod = &mut template["spec"];
        pod["containers"] = json!([containers.pop()]);
        pod["initContainers"] = json!((!containers.is_empty()).then_some(containers));
        pod["restartPolicy"] = "Never".into();
        pod["serviceAccountName"] = json!(self.valid.spec.service_account_name);
        let job = json!({
            "backoffLimit": if schedule.is_some() { 3 } else { 0 },
            "activeDeadlineSeconds": schedule.map(|_| TIME_LIMIT_SECONDS),
            "template": template,
        });
        let body = json!({"spec": {
            "schedule": schedule.unwrap_or(SCHEDULE),
            "timeZone": "Etc/UTC",
            "suspend": schedule.is_none(),
            "concurrencyPolicy": "Forbid",
            "successfulJobsHistoryLimit": 1,
            "jobTemplate": {"spec": job},
        }});
        self.add(BACKUP, key, body);
    }

    fn with_postgres(&self, step: &str, keep: i32) -> Value {
        let (secret, entry) = self.valid.names.credential(Component::Postgres);
        let variables = [
            ("PGHOST", self.valid.names.of(Component::Postgres)),
            ("PGUSER", "claw".to_owned()),
            ("PGDATABASE", "postgres".to_owned()),
        ];
        let mut container = container(&self.valid.postgres_image, step, keep, variables);
        let env = container["env"].as_array_mut().expect("a list");
        env.push(secret_variable("PGPASSWORD", &secret.name, entry));
        container
    }

    fn with_bucket(&self, step: &str, keep: i32, s3: &S3) -> Value {
        let own_folder = format!("{}/{}", self.valid.namespace, self.valid.names.0);
        let folder = s3
            .prefix
            .as_deref()
            .unwrap_or(&own_folder)
            .trim_matches('/');
        let provider = if s3.endpoint.is_some() {
            "Other"
        } else {
            "AWS"
        };
        let variables = [
            ("REMOTE", format!(":s3:{}/{folder}", s3.bucket)),
            ("RCLONE_CONFIG", "/dev/null".to_owned()),
            ("RCLONE_S3_PROVIDER", provider.to_owned()),
            ("RCLONE_S3_ENV_AUTH", "true".to_owned()),
            ("RCLONE_S3_NO_CHECK_BUCKET", "true".to_owned()),
        ];
        let optional = [
            ("RCLONE_S3_ENDPOINT", &s3.endpoint),
            ("RCLONE_S3_REGION", &s3.region),
        ];
        let optional = optional
            .into_iter()
            .filter_map(|(name, value)| Some((name, value.clone()?)));
        let image = s3.image.as_deref().unwrap_or(RCLONE_IMAGE);
        let mut container = container(image, step, keep, variables.into_iter().chain(optional));
        container["envFrom"] = json!(
            s3.secret_name
                .as_ref()
                .map(|name| json!([{"secretRef": {"name": name}}]))
        );
        container
    }
}

fn container(
    image: &str,
    step: &str,
    keep: i32,
    variables: impl IntoIterator<Item = (&'static str, String)>,
) -> Value {
    let variables = variables
        .into_iter()
        .chain([("KEEP", keep.to_string()), ("HOME", "/tmp".to_owned())]);
    json!({
        "image": image,
        "command": ["sh", "-ec", include_str!("backup.sh"), "backup"],
        "args": [step],
        "env": Vec::from_iter(variables.map(|(name, value)| json!({"name": name, "value": value}))),
        "resources": resources(&None, "50m", "64Mi"),
    })
}
