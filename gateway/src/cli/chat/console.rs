//! The user's side of a chat: lines and interrupts in, text out.

use std::io::{self, IsTerminal, Read, Write};

use anyhow::Context;
use claw_protocol::MAX_PAYLOAD;
use rustyline_async::ReadlineEvent;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::{mpsc, watch};

use super::messages::{Activity, Command, Output};
use super::terminal::Terminal;
use crate::transcript::{decode_file, printable};

pub struct Console {
    device: Device,
    to_show: mpsc::UnboundedReceiver<Output>,
    interrupts: Signal,
}

enum Device {
    Terminal(Box<Terminal>),
    Pipes(Lines),
}

struct Lines {
    receiver: mpsc::Receiver<io::Result<String>>,
    /// What has been read and waits for its turn. `Some(None)` is the end of the input.
    next: Option<Option<String>>,
}

impl Console {
    pub fn open(to_show: mpsc::UnboundedReceiver<Output>, by_lines: bool) -> anyhow::Result<Self> {
        let device = if io::stdin().is_terminal() && io::stdout().is_terminal() {
            Device::Terminal(Box::new(Terminal::open()?))
        } else {
            Device::Pipes(Lines {
                receiver: read_stdin(by_lines || io::stdin().is_terminal()),
                next: None,
            })
        };
        Ok(Self {
            device,
            to_show,
            interrupts: signal(SignalKind::interrupt())?,
        })
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self.device, Device::Terminal(_))
    }

    /// Returns when the user leaves.
    pub async fn run(
        &mut self,
        commands: &mpsc::UnboundedSender<Command>,
        activity: &watch::Sender<Activity>,
    ) -> anyhow::Result<()> {
        loop {
            let input = tokio::select! {
                // The terminal only prints while it is being read.
                biased;
                input = self.device.read(activity.subscribe()) => input?,
                _ = self.interrupts.recv() => ReadlineEvent::Interrupted,
                Some(output) = self.to_show.recv() => {
                    self.device.show(output).await?;
                    continue;
                }
            };
            let (next, command) = match input {
                ReadlineEvent::Line(line) if line.trim().is_empty() => continue,
                ReadlineEvent::Line(line) => (Activity::Busy, Command::Say(line)),
                ReadlineEvent::Interrupted
                    if matches!(*activity.borrow(), Activity::Busy | Activity::Asking) =>
                {
                    (Activity::Stopping, Command::Abort)
                }
                ReadlineEvent::Interrupted | ReadlineEvent::Eof => return Ok(()),
            };
            activity.send_replace(next);
            commands.send(command)?;
        }
    }

    /// Shows the remaining output, and restores the terminal.
    pub async fn close(mut self) -> anyhow::Result<()> {
        while let Ok(output) = self.to_show.try_recv() {
            self.device.show(output).await?;
        }
        Ok(())
    }
}

impl Device {
    async fn read(
        &mut self,
        mut activity: watch::Receiver<Activity>,
    ) -> anyhow::Result<ReadlineEvent> {
        match self {
            Self::Terminal(terminal) => terminal.read().await,
            Self::Pipes(lines) => {
                // Each line waits for the reply to the one before it, unless that reply waits for the line.
                activity
                    .wait_for(|now| matches!(now, Activity::Idle | Activity::Asking))
                    .await?;
                if lines.next.is_none() {
                    let line = lines
                        .receiver
                        .recv()
                        .await
                        .transpose()
                        .context("cannot read stdin")?;
                    lines.next =
                        Some(line.map(|line| line.trim_start_matches('\u{feff}').to_owned()));
                }
                if !matches!(&lines.next, Some(Some(line)) if line.trim_start().starts_with("/approve"))
                {
                    activity.wait_for(|now| *now == Activity::Idle).await?;
                }
                Ok(lines
                    .next
                    .take()
                    .flatten()
                    .map_or(ReadlineEvent::Eof, ReadlineEvent::Line))
            }
        }
    }

    async fn show(&mut self, output: Output) -> anyhow::Result<()> {
        let (text, is_notice) = match output {
            Output::Text(text) => (printable(&text), false),
            Output::Notice(text) => (format!("[{}]", printable(&text)), true),
        };
        match self {
            Self::Terminal(terminal) if is_notice => terminal.print_line(&text).await,
            Self::Terminal(terminal) => terminal.print(&text).await,
            Self::Pipes(_) if is_notice => Ok(writeln!(io::stderr(), "{text}")?),
            Self::Pipes(_) => {
                Ok(write!(io::stdout(), "{text}").and_then(|()| io::stdout().flush())?)
            }
        }
    }
}

/// Uses its own thread, because the runtime would wait at exit for a read of tokio's stdin to end.
fn read_stdin(by_lines: bool) -> mpsc::Receiver<io::Result<String>> {
    let (sender, messages) = mpsc::channel(1);
    std::thread::spawn(move || match by_lines {
        true => io::stdin()
            .lines()
            .try_for_each(|line| sender.blocking_send(line)),
        false => sender.blocking_send(whole_input()),
    });
    messages
}

fn whole_input() -> io::Result<String> {
    let (mut bytes, mut input) = (Vec::new(), io::stdin().take(MAX_PAYLOAD as u64 + 1));
    input.read_to_end(&mut bytes)?;
    if bytes.len() > MAX_PAYLOAD {
        let limit = MAX_PAYLOAD >> 20;
        let problem = format!("it is over the {limit} MiB that a message may have");
        return Err(io::Error::other(problem));
    }
    Ok(decode_file(&bytes).trim_end().to_owned())
}
