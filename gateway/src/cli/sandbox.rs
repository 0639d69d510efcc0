//! `claw-gateway sandbox`: a sandbox pod, which runs commands for a gateway.

use std::net::IpAddr;
use std::num::NonZeroU64;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use claw_config::LimitsConfig;

use super::environment::sandbox_token;
use super::listening::{listen, watch_signals};
use super::logging::{self, LogFormat};
use crate::sandbox::{Limits, Server};
use crate::shares::Memory;

#[derive(clap::Args)]
pub struct Args {
    /// loopback, lan or an address
    #[arg(long, default_value = "loopback", value_parser = claw_config::parse_bind)]
    bind: IpAddr,
    /// For the gateway's connections
    #[arg(long, default_value_t = 18790)]
    port: u16,
    /// The memory of all commands together [default: three quarters of the pod's]
    #[arg(long, value_name = "BYTES")]
    command_memory_bytes: Option<NonZeroU64>,
    /// The disk of all commands together [default: 8 GiB]
    #[arg(long, value_name = "BYTES")]
    command_disk_bytes: Option<NonZeroU64>,
    /// How long commands may go on after SIGTERM
    #[arg(long, default_value_t = 25, value_name = "SECONDS")]
    drain_seconds: u32,
    /// Set the level with CLAW_LOG
    #[arg(
        long,
        env = "CLAW_LOG_FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    log_format: LogFormat,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    logging::start(args.log_format);
    let (stop, hurry) = watch_signals()?;
    let most_memory = Memory::of_pod(&LimitsConfig::default()).part(4) as u64 * 3;
    let limits = Limits::new(
        args.command_memory_bytes
            .map_or(most_memory, NonZeroU64::get),
        args.command_disk_bytes.map(NonZeroU64::get),
    );
    let server = Server::new(sandbox_token()?, limits);
    let listener = listen((args.bind, args.port).into())?;
    logging::announce(&[format!("Listening on {}", listener.local_addr()?)]);
    tokio::spawn(server.clone().serve(listener));
    stop.cancelled().await;
    let grace = Duration::from_secs(args.drain_seconds.into());
    let _ = tokio::time::timeout(grace, hurry.run_until_cancelled(server.drain())).await;
    Ok(())
}

/// This is how the program gets into the user's image. The gateway's image need not have `cp`.
pub fn copy_program(to: &Path) -> anyhow::Result<()> {
    let copied = std::fs::copy(std::env::current_exe()?, to);
    copied
        .map(drop)
        .with_context(|| format!("cannot write {}", to.display()))
}
