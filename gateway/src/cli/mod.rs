//! The command line.

mod call;
mod chat;
mod check_config;
mod init;
mod remote;
mod serve;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;
use claw_config::Config;

/// In the data directory.
const TOKEN_FILE: &str = "token";

/// A replicated chat gateway for AI agents that speaks OpenClaw's WebSocket protocol.
#[derive(Parser)]
#[command(name = "claw-gateway", version)]
enum Command {
    /// Run the gateway, or one pod of it
    Serve(Box<serve::Args>),
    /// Chat in the terminal
    Chat(chat::Args),
    /// Call one method and print its result
    Call(call::Args),
    /// Check a config file without starting
    CheckConfig(check_config::Args),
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
        }
    });
    // A read of standard input cannot be cancelled, and must not keep the process.
    runtime.shutdown_background();
    result
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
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
