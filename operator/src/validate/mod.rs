//! Checks a spec and the objects that it names, and fills in defaults and credentials.

mod config;
mod environment;
mod sandbox;
mod workspace;

use claw_config::LimitsConfig;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::object::{Component, Key, Kind, Names, Objects, digest};
use crate::problem::Problem;
use crate::references::{contents, entry_text, references, startup_references};
use crate::resource::{RawGateway, SecretKey, Spec};

pub use config::{ENCRYPTION_KEY_VARIABLE, METRICS_PORT};
pub use sandbox::SANDBOX_TOKEN_VARIABLE;
pub use workspace::{FileSource, ValidWorkspace, WORKSPACE_PATH};

const CREDENTIAL_BYTES: usize = 24;

/// The images to use where a resource names none.
#[derive(Clone, Debug, clap::Args)]
pub struct Images {
    /// The default image of gateways
    #[arg(long, value_name = "IMAGE")]
    pub gateway_image: String,
    /// The default image of a managed Postgres
    #[arg(long, value_name = "IMAGE", default_value = "postgres:18")]
    pub postgres_image: String,
    /// The default image of a managed NATS
    #[arg(long, value_name = "IMAGE", default_value = "nats:2.12-alpine")]
    pub nats_image: String,
}

/// A gateway whose objects can be built.
pub struct ValidGateway<'a> {
    pub names: Names<'a>,
    pub namespace: String,
    pub owner: Value,
    pub spec: &'a Spec,
    pub images: &'a Images,
    /// The configuration file, with its `${VAR}`s still in it.
    pub config: Value,
    pub port: u16,
    pub limits: LimitsConfig,
    pub workspace: Option<ValidWorkspace<'a>>,
    /// This and the two passwords are generated. Each is absent if the user supplies their own.
    pub token: Option<String>,
    pub postgres_password: Option<String>,
    pub nats_password: Option<String>,
    /// Generated likewise, unless the spec sets its variable.
    pub encryption_key: Option<String>,
    /// Generated, if there is a `spec.sandbox`.
    pub sandbox_token: Option<String>,
    /// Changes with the contents of any Secret or ConfigMap that the spec names.
    pub references_digest: String,
}

pub fn validate<'a>(
    gateway: &'a RawGateway,
    spec: &'a Spec,
    live: &Objects,
    images: &'a Images,
) -> Result<ValidGateway<'a>, Problem> {
    let names = Names(gateway.meta().name.as_deref().unwrap_or_default());
    let references_digest = check_references(spec, live)?;
    check_startup_entries(spec, live)?;
    let workspace = workspace::resolve(spec, live)?;
    let config = config::resolve(spec, workspace.as_ref().map(ValidWorkspace::path), live)?;
    let generated = |component, wanted: bool| {
        let (secret, entry) = names.credential(component);
        wanted.then(|| credential(live, &secret, entry))
    };
    let password = |component, url_from: &Option<SecretKey>| {
        let password = generated(component, url_from.is_none());
        // The password goes unquoted into a URL, an SQL statement and a configuration file.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if password.iter().all(|text| text.chars().all(is_plain)) {
            return Ok(password);
        }
        let (secret, entry) = names.credential(component);
        let message = format!("the {entry} in {secret} may hold only letters, digits, -, _ and .");
        Err(Problem::new("InvalidSecret", message))
    };
    let sandbox_token = generated(Component::Sandbox, spec.sandbox.is_some());
    if let Some(token) = &sandbox_token {
        sandbox::check(spec, names, token)?;
    }
    Ok(ValidGateway {
        names,
        namespace: gateway.namespace().unwrap_or_default(),
        owner: json!({
            "apiVersion": RawGateway::api_version(&()),
            "kind": RawGateway::kind(&()),
            "name": names.0,
            "uid": gateway.uid(),
            "controller": true,
        }),
        spec,
        images,
        token: generated(Component::Gateway, config.needs_token),
        postgres_password: password(Component::Postgres, &spec.database.url_from)?,
        nats_password: password(Component::Nats, &spec.nats.url_from)?,
        encryption_key: config.needs_encryption_key.then(|| {
            let (secret, entry) = names.encryption_key();
            credential(live, &secret, entry)
        }),
        sandbox_token,
        limits: config.limits,
        config: config.file,
        port: config.port,
        workspace,
        references_digest,
    })
}

/// Checks that the referenced objects and entries exist, and returns a digest of their contents.
fn check_references(spec: &Spec, live: &Objects) -> Result<String, Problem> {
    let mut seen = Vec::new();
    for reference in references(spec) {
        let object = &reference.object;
        let found = live.get(object);
        seen.push(found.map(|found| [&found["data"], &found["binaryData"]]));
        if reference.optional {
            continue;
        }
        let fault = match found.map(|found| contents(object.kind, found)) {
            None => "does not exist".to_owned(),
            Some(has) => match reference.entries.iter().find(|e| !has.contains_key(*e)) {
                Some(entry) => format!("has no key {entry}"),
                None => continue,
            },
        };
        let reason = match object.kind {
            Kind::Secret => "MissingSecret",
            Kind::PersistentVolumeClaim => "MissingVolumeClaim",
            _ => "MissingConfigMap",
        };
        let message = format!("spec.{}: {object} {fault}", reference.field);
        return Err(Problem::new(reason, message));
    }
    Ok(digest(&json!(seen)))
}

fn check_startup_entries(spec: &Spec, live: &Objects) -> Result<(), Problem> {
    for reference in startup_references(spec) {
        let (field, object, entry) = (reference.field, &reference.object, &reference.entries[0]);
        let value = entry_text(live, object, entry).unwrap_or_default();
        let value = value.trim().to_ascii_lowercase();
        let is_postgres = value.starts_with("postgres://") || value.starts_with("postgresql://");
        let fault = if value.is_empty() {
            "is empty"
        } else if field == "database.urlFrom" && !is_postgres {
            "is not a postgres:// URL"
        } else {
            continue;
        };
        let message = format!("spec.{field}: the key {entry} of {object} {fault}");
        return Err(Problem::new("InvalidSecret", message));
    }
    Ok(())
}

/// The credential that is stored, or else a new one.
fn credential(live: &Objects, secret: &Key, entry: &str) -> String {
    let stored = entry_text(live, secret, entry).filter(|text| !text.is_empty());
    stored.unwrap_or_else(|| {
        let mut bytes = [0; CREDENTIAL_BYTES];
        aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
        hex::encode(bytes)
    })
}

impl ValidGateway<'_> {
    /// Where clients connect.
    pub fn url(&self) -> String {
        let public = |tls, host| format!("{}://{host}", if tls { "wss" } else { "ws" });
        match (&self.spec.ingress, &self.spec.http_route) {
            (Some(ingress), _) => public(ingress.tls.is_some(), &ingress.host.0),
            (_, Some(route)) => public(route.tls, &route.host.0),
            _ => format!("ws://{}.{}.svc:{}", self.names.0, self.namespace, self.port),
        }
    }
}
