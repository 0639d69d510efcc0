//! The command line.

mod call;
mod chat;
mod check_config;
mod database;
mod export;
mod import;
mod init;
mod logging;
mod remote;
mod serve;
mod token_file;

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;
use claw_config::{Config, ConfigError, Secret};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::model::{ModelFlags, Models};

/// A replicated chat gateway for AI agents that speaks OpenClaw's WebSocket protocol.
#[derive(Parser)]
#[command(
    name = "claw-gateway",
    version,
    after_help = "\
Examples:
  claw-gateway serve                 run on this machine, with nothing to set up
  claw-gateway chat                  talk to it, in another terminal
  claw-gateway import ~/.openclaw    bring OpenClaw's history along
  claw-gateway help serve            a command's flags, with more examples"
)]
enum Command {
    /// Run the gateway, or one pod of it
    #[command(after_help = "\
Examples:
  claw-gateway serve
  claw-gateway serve --model-url http://127.0.0.1:8080/v1 --model qwen3
  claw-gateway serve --bind lan --database-url postgres://db/claw --nats-url nats://bus --token \"$TOKEN\"")]
    Serve(Box<serve::Args>),
    /// Chat in the terminal
    #[command(after_help = "\
Examples:
  claw-gateway chat
  claw-gateway chat --url wss://chat.example.test --session work
  claw-gateway chat < notes.txt              the whole file is one message
  claw-gateway chat --lines < questions.txt  each line is one message")]
    Chat(chat::Args),
    /// Call one method and print its result
    #[command(after_help = r#"Examples:
  claw-gateway call health
  claw-gateway call chat.history '{"sessionKey": "main"}'"#)]
    Call(call::Args),
    /// Check a config file without starting
    #[command(after_help = "\
Examples:
  claw-gateway check-config gateway.yaml
  claw-gateway check-config ~/.openclaw/openclaw.json")]
    CheckConfig(check_config::Args),
    /// Write sessions as JSON Lines, with their branches, checkpoints and attachments
    #[command(after_help = "\
Examples:
  claw-gateway export --output all.jsonl
  claw-gateway export --database-url postgres://db/claw --tenant ann --session main")]
    Export(export::Args),
    /// Read sessions from an export, from OpenClaw's files, or from a running OpenClaw
    #[command(after_help = "\
Examples:
  claw-gateway import all.jsonl --database-url postgres://db/claw
  claw-gateway import ~/.openclaw
  claw-gateway import --from ws://127.0.0.1:18789 --token \"$OPENCLAW_GATEWAY_TOKEN\"")]
    Import(import::Args),
    /// Print a shell's completion script
    #[command(after_help = "\
Examples:
  source <(claw-gateway completions bash)
  claw-gateway completions fish > ~/.config/fish/completions/claw-gateway.fish")]
    Completions {
        #[arg(ignore_case = true)]
        shell: Shell,
    },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Serve(_) if std::process::id() == 1 => init::supervise(),
        command => run(command).map(|()| ExitCode::SUCCESS),
    };
    match result {
        Ok(status) => status,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        match command {
            Command::Serve(args) => serve::run(*args).await,
            Command::Chat(args) => chat::run(args).await,
            Command::Call(args) => call::run(args).await,
            Command::CheckConfig(args) => check_config::run(args),
            Command::Export(args) => export::run(args).await,
            Command::Import(args) => import::run(args).await,
            Command::Completions { shell } => print_completions(shell),
        }
    });
    // A read of standard input cannot be cancelled, and must not keep the process.
    runtime.shutdown_background();
    result
}

fn print_completions(shell: Shell) -> anyhow::Result<()> {
    // The script for bash matches no subcommand of a program whose name has a hyphen.
    let name = if shell == Shell::Bash {
        "clawgateway"
    } else {
        "claw-gateway"
    };
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), name, &mut script);
    print(
        String::from_utf8(script)?
            .replace(name, "claw-gateway")
            .as_bytes(),
    )
}

fn print(output: &[u8]) -> anyhow::Result<()> {
    match std::io::stdout().write_all(output) {
        // The reader, such as `head`, has what it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

/// Drawn only on a terminal. `counts` is what follows the bar.
fn progress_bar(counts: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{spinner}} {{wide_bar}} {counts}"))
        .expect("a valid template");
    let bar = ProgressBar::new(0)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// A blank flag or variable counts as unset.
fn given(value: Option<String>) -> Option<String> {
    value.filter(|value| !value.trim().is_empty())
}

/// `file` is where `config` came from.
fn load_models(
    config: &Config,
    file: Option<&Path>,
    mut flags: ModelFlags,
) -> anyhow::Result<Models> {
    flags.api_key = variable("CLAW_MODEL_API_KEY").map(Secret::from);
    Models::new(config, &flags, &variable).map_err(|error| {
        match (error.downcast::<ConfigError>(), file) {
            (Ok(error), Some(file)) => error.in_file(file).into(),
            (Ok(error), None) => error.into(),
            (Err(error), _) => error,
        }
    })
}

fn data_dir(flag: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    flag.or_else(|| Some(dirs::data_dir()?.join("claw-gateway")))
        .context("there is no home directory: set --data-dir")
}

fn load_config(path: Option<&Path>) -> anyhow::Result<Config> {
    Ok(path
        .map(|path| claw_config::load(path, &variable))
        .transpose()?
        .map(|loaded| loaded.config)
        .unwrap_or_default())
}
