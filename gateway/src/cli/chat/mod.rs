//! `claw-gateway chat`: a conversation in a terminal, or through pipes.
//!
//! The console and the conversation run concurrently, so that the keyboard works while the gateway
//! is slow or unreachable.

mod approvals;
mod console;
mod conversation;
mod messages;
mod terminal;
mod view;

use std::time::Duration;

use anyhow::ensure;
use claw_protocol::client::Error;
use tokio::sync::{mpsc, watch};

use self::{
    approvals::Approvals, console::Console, conversation::Conversation, messages::Activity,
    view::View,
};
use super::remote;

/// How long a chat without a terminal tries to reconnect.
const MAX_OFFLINE_WITHOUT_TERMINAL: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    /// The session to chat in
    #[arg(long, default_value = "main", value_name = "KEY")]
    session: String,
    /// Send each line of piped input as a message of its own
    #[arg(long)]
    lines: bool,
    #[command(flatten)]
    remote: remote::Args,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut remote = args.remote.resolve()?;
    let connection = match remote.connect_or_sign_in().await? {
        // A pod or a tenant that is full may soon have room.
        Err(Error::Refused(refusal)) if refusal.retryable => Err(Error::Refused(refusal)),
        connection => Ok(connection.map_err(|error| remote.explain(&error))?),
    };
    let (commands, commanded) = mpsc::unbounded_channel();
    let (output, to_show) = mpsc::unbounded_channel();
    let activity = watch::Sender::new(Activity::Starting);

    let mut console = Console::open(to_show, args.lines)?;
    let is_terminal = console.is_terminal();
    let view = View::new(output);
    if is_terminal {
        let (name, session) = (&remote.name, &args.session);
        view.notice(format!(
            "session {session} on {name}; Ctrl-C stops a reply, Ctrl-D leaves"
        ));
    }
    let mut conversation = Conversation::new(
        args.session,
        view,
        Approvals::new(is_terminal),
        commanded,
        activity.clone(),
    );
    let max_offline = (!is_terminal).then_some(MAX_OFFLINE_WITHOUT_TERMINAL);
    let outcome = tokio::select! {
        outcome = console.run(&commands, &activity) => outcome,
        error = conversation.run(&remote, connection, max_offline) => Err(error),
    };
    let failures = conversation.leave();
    console.close().await?;
    outcome?;
    ensure!(
        is_terminal || failures == 0,
        "not every message was answered"
    );
    Ok(())
}
