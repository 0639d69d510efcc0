//! What `serve` logs, and in which form.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering};

use tracing_subscriber::EnvFilter;

use super::environment::variable;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

static IS_JSON: AtomicBool = AtomicBool::new(false);

pub fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

/// Lines for whoever has started the program. Among JSON lines, they are JSON too.
pub fn announce(lines: &[String]) {
    match is_json() {
        true => lines.iter().for_each(|line| tracing::info!("{line}")),
        false => println!("{}", lines.join("\n")),
    }
}

/// The error that ends the program.
pub fn report_fatal(error: &anyhow::Error) {
    match is_json() {
        true => tracing::error!("{error:#}"),
        false => eprintln!("error: {error:#}"),
    }
}

pub fn start(format: LogFormat) {
    // The NATS and MCP clients and sqlx log things that the gateway also reports itself.
    // tungstenite would log whole frames, which hold credentials.
    let levels = format!(
        "info,async_nats=off,rmcp=off,sqlx=error,tungstenite=off,{}",
        variable("CLAW_LOG").unwrap_or_default()
    );
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::builder().parse_lossy(levels))
        .with_writer(std::io::stderr)
        // Reporting that stderr cannot be written, as on a full disk, would panic the task that logs.
        .log_internal_errors(false)
        .with_target(false);
    match format {
        LogFormat::Text => logs.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => {
            logs.json().flatten_event(true).init();
            IS_JSON.store(true, Ordering::Relaxed);
            std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
        }
    }
}
