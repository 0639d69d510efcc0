//! `claw-gateway doctor`: tries everything that a pod depends on, and says how to mend what fails.

use std::fmt::Display;

use claw_config::{Config, SandboxMode, ToolPolicy};
use futures_util::{StreamExt, stream};

use super::output;
use super::pod_args::PodArgs;
use crate::cluster::NatsLink;
use crate::sandbox::Resources;
use crate::settings::Checked;
use crate::shares::Memory;
use crate::store::{OpenError, Store};
use crate::tools::check_server;

const MODELS_AT_ONCE: usize = 8;

#[derive(Default)]
struct Report {
    failures: usize,
}

impl Report {
    fn line(&self, mark: &str, part: &str, text: impl Display) {
        let text = text.to_string().replace(char::is_control, " ");
        let _ = output::print(&format!("{mark:<8}{part}: {text}\n"));
    }

    fn add(&mut self, part: &str, result: Result<impl Display, impl Display>, fix: &str) {
        match result {
            Ok(text) => self.line("ok", part, text),
            Err(why) => {
                self.failures += 1;
                self.line("FAILED", part, format_args!("{why:#}"));
                self.line("", "fix", fix);
            }
        }
    }
}

pub async fn run(pod: PodArgs) -> anyhow::Result<()> {
    let mut report = Report::default();
    let read = pod.read_file(pod.config.as_deref());
    let read = read.and_then(|file| pod.complete(file, None));
    let fix = "correct this, and run doctor again to check the models, tools and sign-in";
    report.add("settings", read.as_ref().map(|_| "valid"), fix);
    for warning in read.iter().flat_map(|(_, remarks)| &remarks.warnings) {
        report.line("warning", "settings", warning);
    }
    check_database(&pod, &mut report).await;
    check_nats(&pod, &mut report).await;
    if let Ok((settings, _)) = &read {
        check_models(settings, &mut report).await;
        check_mcp_servers(&settings.config, &mut report).await;
        match settings.credentials.check_provider().await {
            None => report.line("unused", "identity provider", "gateway.auth.mode is not oidc"),
            Some(result) => report.add(
                "identity provider",
                result.map(|()| "it answers, and has keys"),
                "compare gateway.auth.oidc with the application at the provider, and check that this machine can reach the issuer",
            ),
        }
        check_sandbox(&pod, settings, &mut report).await;
    }
    anyhow::ensure!(
        report.failures == 0,
        "{} of the checks failed",
        report.failures
    );
    Ok(())
}

async fn check_database(pod: &PodArgs, report: &mut Report) {
    let Some(url) = pod.database.url() else {
        let writable = pod.database.made_directory().and_then(|folder| {
            tempfile::tempfile_in(&folder)?;
            Ok(format!("SQLite, in {}", folder.display()))
        });
        return report.add(
            "database",
            writable,
            "give --data-dir a folder that this user may write to",
        );
    };
    let missing = Store::missing_grants(&url).await;
    let fix = match &missing {
        Err(OpenError::Fatal(_)) => {
            "correct the user, the password and the database's name in --database-url"
        }
        _ => {
            "start Postgres, or correct the host and port in --database-url; a standby must be promoted first"
        }
    };
    report.add(
        "database",
        missing
            .as_ref()
            .map(|_| "Postgres answers, and takes writes"),
        fix,
    );
    if let Ok(missing) = missing {
        let granted = missing.is_empty().then_some("the role has what it needs");
        let fix = format!("as the owner, run: {}", missing.join(" "));
        report.add("grants", granted.ok_or("the role lacks some"), &fix);
    }
}

async fn check_nats(pod: &PodArgs, report: &mut Report) {
    let connected = match pod.nats() {
        Ok(None) => {
            return report.line(
                "unused",
                "NATS",
                "there is no --nats-url, which only several pods need",
            );
        }
        Ok(Some(settings)) => NatsLink::connect(&settings, "doctor").await.map(drop),
        Err(error) => Err(error.into()),
    };
    let fix = "start NATS, or correct --nats-url, --nats-credentials and --nats-ca";
    report.add("NATS", connected.map(|()| "it answers"), fix);
}

async fn check_models(settings: &Checked, report: &mut Report) {
    let asking =
        stream::iter(settings.models.all()).map(async |model| (model, model.ask_briefly().await));
    let mut answers = asking.buffered(MODELS_AT_ONCE);
    while let Some((model, answer)) = answers.next().await {
        let fix = format!(
            "check the baseUrl and the apiKey of the provider {:?}, and that it has a model with the id {:?}",
            model.provider, model.id
        );
        report.add(
            &format!("model {}", model.reference()),
            answer.map(|()| "it answers"),
            &fix,
        );
    }
}

async fn check_mcp_servers(config: &Config, report: &mut Report) {
    for (name, _, server) in config.mcp.enabled() {
        let found = check_server(server).await.map(|tools| match tools {
            Some(count) => format!("it has {count} tools"),
            None => "it asks for a user's account".to_owned(),
        });
        let keys = if server.command.is_some() {
            "command, args and env"
        } else {
            "url and headers"
        };
        let fix = format!("check the {keys} under mcp.servers.{name}, or set enabled: false there");
        report.add(&format!("MCP server {name}"), found, &fix);
    }
}

async fn check_sandbox(
    pod: &PodArgs,
    Checked { config, models, .. }: &Checked,
    report: &mut Report,
) {
    let is_used = config.agents().iter().any(|agent| {
        let has_exec = |model: &String| {
            ToolPolicy::new(&config.tools.selection, &agent.tools, model).permits_local_exec()
        };
        agent.sandbox.mode != Some(SandboxMode::Off)
            && models.all().iter().any(|it| has_exec(&it.reference()))
    });
    if !is_used {
        return report.line("unused", "sandbox", "no agent has a confined exec");
    }
    let limits = &config.gateway.limits;
    let checking = async {
        let sandbox = Resources::new(
            limits,
            Vec::new(),
            pod.sandbox_pods()?,
            Memory::of_pod(limits),
        );
        anyhow::Ok(sandbox.check().await.map(|()| "it runs a command")?)
    };
    let fix = "run on x86-64 Linux with Landlock; for sandbox pods, check that they are ready and have the same CLAW_SANDBOX_TOKEN";
    report.add("sandbox", checking.await, fix);
}
