//! Checks a spec and the objects that it names, and fills in defaults and credentials.

mod config;
mod environment;
mod sandbox;
mod sources;
mod workspace;

use std::collections::BTreeMap;

use claw_config::LimitsConfig;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::object::{Component, Key, Names, Objects};
use crate::problem::Problem;
use crate::references::{entry_text, startup_references};
use crate::resource::{RawGateway, SecretKey, Spec};

pub use config::{ENCRYPTION_KEY_VARIABLE, METRICS_PORT};
pub use sandbox::SANDBOX_TOKEN_VARIABLE;
pub use workspace::{ValidWorkspace, WORKSPACE_PATH};

const CREDENTIAL_BYTES: usize = 24;

/// The images to use where a resource names none.
#[derive(Clone, Debug, clap::Args)]
pub struct Images {
    /// The default image of gateways
    #[arg(long, value_name = "IMAGE")]
    pub gateway_image: String,
    /// The default image of a managed Postgres
    #[arg(
        long,
        value_name = "IMAGE",
        default_value = "docker.io/library/postgres:18"
    )]
    pub postgres_image: String,
    /// The default image of a managed NATS
    #[arg(
        long,
        value_name = "IMAGE",
        default_value = "docker.io/library/nats:2.12-alpine"
    )]
    pub nats_image: String,
}

/// A gateway whose objects can be built.
pub struct ValidGateway<'a> {
    pub names: Names<'a>,
    pub namespace: String,
    pub owner: Value,
    pub spec: &'a Spec,
    pub images: &'a Images,
    pub postgres_image: String,
    pub nats_image: String,
    /// The configuration file. It has its `${VAR}`s still in it, and their values under `env.vars`.
    pub config: Value,
    /// The variables from Secrets and ConfigMaps that the process itself reads.
    pub process_variables: BTreeMap<String, String>,
    /// The contents of `urlFrom`, `caFrom` and `credentialsFrom`, by the field's path.
    pub startup_entries: BTreeMap<&'static str, String>,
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
    /// The settings and the mounted objects that a pod reads only at its start.
    pub read_once: Value,
    /// It does not keep the spec from being applied.
    pub missing_credential: Option<Problem>,
}

pub fn validate<'a>(
    gateway: &'a RawGateway,
    spec: &'a Spec,
    live: &Objects,
    images: &'a Images,
) -> Result<ValidGateway<'a>, Problem> {
    let names = Names(gateway.meta().name.as_deref().unwrap_or_default());
    let missing_variable = sources::check(spec, live)?;
    let workspace = workspace::resolve(spec, live)?;
    let config = config::resolve(spec, workspace.as_ref().map(ValidWorkspace::path), live);
    let mut config = config.map_err(|problem| missing_variable.clone().unwrap_or(problem))?;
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
    let entries = startup_references(spec).into_iter();
    let entries =
        entries.filter_map(|it| Some((it.field, entry_text(live, &it.object, &it.entries[0])?)));
    let mut startup_entries = BTreeMap::from_iter(entries);
    let token = generated(Component::Gateway, config.needs_token);
    let [read_once, read_again] = sources::mounted(spec, live);
    let archive = workspace
        .as_ref()
        .and_then(ValidWorkspace::archive)
        .map(hex::encode);
    config::add_variables(
        &mut config.file,
        config.variables.for_settings,
        startup_entries.remove("tokenFrom").or(token.clone()),
        // The uid keeps anybody who sees the id from testing guesses at a secret.
        &json!([gateway.uid(), archive, read_again]),
    );
    let missing_tokens = (!config.missing_tokens.is_empty()).then(|| {
        let holders = config.missing_tokens.join(", ");
        let message = format!(
            "the tokens of {holders} do not work, because their variables are unset or blank"
        );
        Problem::new("MissingToken", message)
    });
    let image = |chosen: &Option<String>, default, component| {
        chosen
            .clone()
            .unwrap_or_else(|| keep_spelling(default, live.get(&names.workload(component))))
    };
    Ok(ValidGateway {
        names,
        postgres_image: image(
            &spec.database.image,
            &images.postgres_image,
            Component::Postgres,
        ),
        nats_image: image(&spec.nats.image, &images.nats_image, Component::Nats),
        process_variables: config.variables.for_process,
        startup_entries,
        read_once: json!([config.read_at_start, read_once]),
        missing_credential: missing_variable.or(missing_tokens),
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
        token,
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
    })
}

/// A new spelling of the same image would restart the server, which is an outage.
fn keep_spelling(wanted: &str, workload: Option<&Value>) -> String {
    let current =
        workload.and_then(|it| it["spec"]["template"]["spec"]["containers"][0]["image"].as_str());
    let is_same = |it: &&str| wanted.strip_prefix("docker.io/library/") == Some(it);
    let has_run = workload.is_some_and(|it| it["status"]["readyReplicas"].as_i64() > Some(0));
    current
        .filter(|it| has_run && is_same(it))
        .unwrap_or(wanted)
        .to_owned()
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
