//! The command line.

mod browser_sign_in;
mod call;
mod chat;
mod check_config;
mod database;
mod doctor;
mod document_text;
mod encryption_keys;
mod environment;
mod export;
mod import;
mod init;
mod listening;
mod logging;
mod output;
mod pod_args;
mod reload;
mod remote;
mod sandbox;
mod serve;
mod sign_in;
mod sign_in_file;
mod token_file;
mod unpack;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;

use crate::{confine, documents};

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
    /// Run a sandbox pod, which takes commands from a gateway with the same CLAW_SANDBOX_TOKEN
    #[command(after_help = "\
Examples:
  claw-gateway sandbox --bind lan
  claw-gateway serve --sandbox-pods sandbox.example.test:18790")]
    Sandbox(sandbox::Args),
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
    /// Sign in through the browser, for `chat` and `call`
    #[command(after_help = "\
Examples:
  claw-gateway sign-in --url https://chat.example.test")]
    SignIn(remote::Args),
    /// End that sign-in
    #[command(after_help = "\
Examples:
  claw-gateway sign-out --url https://chat.example.test")]
    SignOut(remote::Args),
    /// Check a config file without starting
    #[command(after_help = "\
Examples:
  claw-gateway check-config gateway.yaml
  claw-gateway check-config ~/.openclaw/openclaw.json")]
    CheckConfig(check_config::Args),
    /// Try the database, NATS, models, MCP servers, sign-in and sandbox that `serve` would use
    #[command(after_help = "\
Examples:
  claw-gateway doctor --config gateway.yaml
  kubectl exec deployment/demo -- claw-gateway doctor")]
    Doctor(Box<pod_args::PodArgs>),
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
    /// Print the text that the gateway reads from a document
    #[command(hide = true)]
    DocumentText(document_text::Args),
    /// Copy this program to a file
    #[command(hide = true)]
    CopyProgram { to: PathBuf },
}

pub fn main() -> ExitCode {
    // A child's part is no `Command`, because it must start no runtime and appear in no completion.
    let first = std::env::args_os().nth(1).unwrap_or_default();
    let as_child: Option<fn() -> std::io::Result<()>> = match first.to_str() {
        Some(documents::child::COMMAND) => Some(documents::child::run),
        Some(confine::SUPERVISE) => Some(confine::supervisor::supervise),
        _ => None,
    };
    let result = match as_child.ok_or_else(Command::parse) {
        Ok(child) => child().map(|()| ExitCode::SUCCESS).map_err(Into::into),
        Err(Command::Serve(_) | Command::Sandbox(_)) if std::process::id() == 1 => {
            init::supervise()
        }
        Err(command) => run(command).map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| {
        logging::report_fatal(&error);
        ExitCode::FAILURE
    })
}

/// A build without optimization needs more than the usual 2 MiB. Pages that are not touched take no memory.
const STACK_BYTES: usize = 8 << 20;

fn run(command: Command) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Serve(args) => serve::run(*args).await,
            Command::Sandbox(args) => sandbox::run(args).await,
            Command::CopyProgram { to } => sandbox::copy_program(&to),
            Command::Chat(args) => chat::run(args).await,
            Command::Call(args) => call::run(args).await,
            Command::SignIn(args) => sign_in::sign_in(args).await,
            Command::SignOut(args) => sign_in::sign_out(args).await,
            Command::CheckConfig(args) => check_config::run(args),
            Command::Doctor(args) => doctor::run(*args).await,
            Command::Export(args) => export::run(args).await,
            Command::Import(args) => import::run(args).await,
            Command::Completions { shell } => print_completions(shell),
            Command::DocumentText(args) => document_text::run(args).await,
        }
    });
    // A read of standard input cannot be cancelled, and must not delay the exit.
    runtime.shutdown_background();
    result
}

fn print_completions(shell: Shell) -> anyhow::Result<()> {
    // The script for bash matches no subcommand of a program whose name has a hyphen.
    let name = match shell {
        Shell::Bash => "clawgateway",
        _ => "claw-gateway",
    };
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), name, &mut script);
    output::print(&String::from_utf8(script)?.replace(name, "claw-gateway"))
}
