use k8s_openapi::api::core::v1::ResourceRequirements;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::common::SecretKey;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.urlFrom) || !(has(self.image) || has(self.storage) || has(self.resources) || has(self.backup))",
    "message": "image, storage and resources are for the managed Postgres, and so is backup: remove them, or urlFrom",
}, {
    "rule": "has(self.urlFrom) || !has(self.caFrom)",
    "message": "caFrom needs urlFrom",
}, {
    "rule": "has(self.urlFrom) || has(oldSelf.urlFrom) || (has(self.storage) ? has(oldSelf.storage) && self.storage == oldSelf.storage : !has(oldSelf.storage))",
    "message": "storage cannot be changed: resize the PersistentVolumeClaim data-NAME-postgres-0 itself",
}]))]
pub struct Database {
    /// The Secret key with a `postgres://` URL, such as `uri` in CloudNativePG's `NAME-app`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url_from: Option<SecretKey>,
    /// The Secret key with the PEM certificate of the server's CA. With it, TLS is required and the
    /// server's name is verified, unless the URL sets another `sslmode`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_from: Option<SecretKey>,
    /// The managed Postgres's image, with `initdb`, `postgres`, `pg_dump`, `pg_restore` and `sh` on its PATH. Default: the
    /// official image. Another major version cannot read the existing data.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub image: Option<String>,
    /// The managed Postgres's volume, which outlives this resource. It cannot be changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<Storage>,
    /// The managed Postgres's resources. Default: requests of 50m CPU and 256Mi memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourceRequirements>,
    /// Dumps of the managed Postgres. Default: each day, to a second volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<Backup>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(has(self.storage) && has(self.s3))",
    "message": "set storage or s3, not both",
}]))]
pub struct Backup {
    /// Default: true. Turning it off keeps the dumps that exist.
    pub enabled: Option<bool>,
    /// A cron expression, in UTC. Default: `0 3 * * *`.
    pub schedule: Option<String>,
    /// How many dumps are kept. Default: 7.
    #[schemars(range(min = 1))]
    pub keep: Option<i32>,
    /// The volume for the dumps, which outlives this resource. Default: like the database's.
    pub storage: Option<Storage>,
    /// Object storage, in place of a volume.
    pub s3: Option<S3>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3 {
    /// It must exist.
    #[schemars(length(min = 1))]
    pub bucket: String,
    /// The folder in the bucket, which no other gateway may use. Default: `NAMESPACE/NAME`.
    pub prefix: Option<String>,
    /// The server's URL. Default: Amazon's.
    pub endpoint: Option<String>,
    /// The bucket's region.
    pub region: Option<String>,
    /// A Secret with `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`. Without it, the identity of `serviceAccountName` is used.
    pub secret_name: Option<String>,
    /// An image with `rclone` and `sh` on its PATH. Default: the official one.
    pub image: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Storage {
    /// The volume's size. Default: `1Gi`.
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = [{
        "rule": "isQuantity(self) && quantity(self).isGreaterThan(quantity('1M'))",
        "message": "must be a size such as 20Gi",
    }]))]
    pub size: Option<String>,
    /// The storage class. Default: the cluster's.
    #[schemars(length(max = 253))]
    pub class_name: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.urlFrom) || !(has(self.image) || has(self.resources))",
    "message": "image and resources are for the managed NATS: remove them, or urlFrom",
}, {
    "rule": "has(self.urlFrom) || !(has(self.caFrom) || has(self.credentialsFrom))",
    "message": "caFrom and credentialsFrom need urlFrom",
}]))]
pub struct Nats {
    /// The Secret key with a `nats://` or `tls://` URL, which may hold `user:password@` or `token@`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url_from: Option<SecretKey>,
    /// The Secret key with the PEM certificate of the server's CA.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_from: Option<SecretKey>,
    /// The Secret key with a NATS credentials file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_from: Option<SecretKey>,
    /// The managed NATS's image, with `nats-server` on its PATH. Default: the official image.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub image: Option<String>,
    /// The managed NATS's resources. Default: requests of 50m CPU and 32Mi memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<ResourceRequirements>,
}
