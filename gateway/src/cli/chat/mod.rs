//! `claw-gateway chat`: a conversation in a terminal, or through pipes.
//!
//! The console and the conversation run side by side, so that the keyboard works while the
//! gateway is slow or away.

mod console;
mod conversation;
mod terminal;
mod view;

use std::time::Duration;

use anyhow::ensure;
use tokio::sync::{mpsc, watch};

use self::{console::Console, conversation::Conversation, view::View};
use super::remote;

/// How long a chat that nobody watches tries to reconnect.
const UNATTENDED_PATIENCE: Duration = Duration::from_secs(120);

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

/// What the user asks of the conversation.
enum Command {
    Say(String),
    Abort,
}

#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Starting,
    Idle,
    Busy,
    /// An abort was asked for, and the run has not ended yet.
    Stopping,
}

/// What the conversation puts on the screen.
#[derive(Debug, PartialEq)]
enum Output {
    Text(String),
    /// A line about the chat that is no part of it.
    Notice(String),
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let remote = args.remote.resolve()?;
    let connection = remote.connect().await.map_err(|it| remote.explain(&it))?;
    let (commands, commanded) = mpsc::unbounded_channel();
    let (output, to_show) = mpsc::unbounded_channel();
    let activity = watch::Sender::new(Activity::Starting);

    let mut console = Console::open(to_show, args.lines)?;
    let attended = console.is_terminal();
    let view = View::new(output);
    if attended {
        let (name, session) = (&remote.name, &args.session);
        view.notice(format!(
            "session {session} on {name}; Ctrl-C stops a reply, Ctrl-D leaves"
        ));
    }
    let mut conversation = Conversation::new(args.session, view, commanded, activity.clone());
    let patience = (!attended).then_some(UNATTENDED_PATIENCE);
    let outcome = tokio::select! {
        outcome = console.run(&commands, &activity) => outcome,
        error = conversation.run(&remote, connection, patience) => Err(error),
    };
    let failures = conversation.leave();
    console.close().await?;
    outcome?;
    ensure!(attended || failures == 0, "not every message was answered");
    Ok(())
}
