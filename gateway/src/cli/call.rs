//! `claw-gateway call`: one request, one answer.

use std::time::Duration;

use anyhow::{Context, anyhow};
use serde_json::Value;

use super::{output, remote};

/// A method may wait for a model. A dead gateway is detected sooner, by its missed ticks.
const DEADLINE: Duration = Duration::from_secs(600);

#[derive(clap::Args)]
pub struct Args {
    /// A method, such as health or chat.history
    method: String,
    /// Its params, as a JSON object
    #[arg(value_name = "JSON", default_value = "{}")]
    params: String,
    #[command(flatten)]
    remote: remote::Args,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let params: Value = serde_json::from_str(&args.params).context("the params are not JSON")?;
    let mut remote = args.remote.resolve()?;
    let connection = remote.connect_or_sign_in().await?;
    let (client, _) = connection.map_err(|error| remote.explain(&error))?;
    let payload = (client.call_within(DEADLINE, &args.method, params).await)
        .map_err(|error| anyhow!(remote::describe(&error)))?;
    output::print(&(printable_json(&payload) + "\n"))
}

/// Escapes DEL and the C1 controls, which JSON allows but terminals act on.
fn printable_json(value: &Value) -> String {
    let mut printable = String::new();
    for c in format!("{value:#}").chars() {
        match c {
            '\u{7f}'..='\u{9f}' => printable += &format!("\\u{:04x}", u32::from(c)),
            c => printable.push(c),
        }
    }
    printable
}
