//! Slash commands. They and their replies are kept and shown, but the model sees neither.

use super::send::earlier_use;
use super::{AbortTarget, Accepted, Caller, Message, Result, Runner, sessions};
use crate::agent::ProjectContext;
use crate::store::{Ending, Locked, NewRun, Outcome, RunKind, Session};
use crate::transcript::{AbortCause, Body, Content, new_id, prefix};

const MAX_FOCUS_CHARS: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Stop,
    Reset,
    Compact,
    Status,
    Context,
    Help,
}

pub struct Command {
    pub name: &'static str,
    pub description: &'static str,
    action: Action,
}

pub const COMMANDS: [Command; 7] = [
    Command {
        name: "stop",
        description: "Stop the current run and drop what is queued",
        action: Action::Stop,
    },
    Command {
        name: "new",
        description: "Start afresh; any text after it is the first message",
        action: Action::Reset,
    },
    Command {
        name: "reset",
        description: "The same as /new",
        action: Action::Reset,
    },
    Command {
        name: "compact",
        description: "Summarise the older turns; any text after it says what to dwell on",
        action: Action::Compact,
    },
    Command {
        name: "status",
        description: "Show this session's model, size and runs",
        action: Action::Status,
    },
    Command {
        name: "context",
        description: "Show which workspace files the model is given",
        action: Action::Context,
    },
    Command {
        name: "help",
        description: "List these commands",
        action: Action::Help,
    },
];

impl Command {
    pub fn takes_text(&self) -> bool {
        matches!(self.action, Action::Reset | Action::Compact)
    }

    /// The command that a message is, and the text after it. An unknown one is an ordinary message.
    pub(super) fn parse(message: &Message) -> Option<(&'static Self, &str)> {
        let line = message
            .text
            .trim()
            .strip_prefix('/')
            .filter(|_| message.allows_commands && message.uploads.is_empty())?;
        let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        COMMANDS
            .iter()
            .find(|command| command.name.eq_ignore_ascii_case(name))
            .map(|command| (command, argument.trim()))
    }
}

impl Runner {
    pub(super) async fn run_command(
        &self,
        caller: &Caller,
        message: &Message,
        command: &Command,
        argument: &str,
    ) -> Result<Accepted> {
        if matches!(command.action, Action::Reset | Action::Compact) {
            caller.require(caller.scope_to_manage())?;
        }
        let mut new = message.new_run(caller, RunKind::Receipt);
        if command.action == Action::Stop {
            let target = AbortTarget {
                key: Some(message.key.clone()),
                run_id: None,
                spares_background: false,
            };
            return self
                .abort_once(caller, target, AbortCause::StopCommand, Some(new))
                .await
                .map(Accepted::Stopped);
        }
        // Read before the lock is taken, since the disk may be slow.
        let project = match command.action {
            Action::Context => {
                ProjectContext::read(self.agents.of(&message.key), &caller.tenant).await
            }
            _ => ProjectContext::default(),
        };
        let mut locked = self.lock_or_create(caller, &message.key).await?;
        if let Some(run) = earlier_use(&mut locked, &new).await? {
            return Ok(Accepted::Repeated(Box::new(run)));
        }
        let reply = match command.action {
            Action::Status => Some(self.status(&locked.session)),
            Action::Context => Some(self.context_report(&locked.session, &project)),
            Action::Help => Some(help()),
            Action::Stop | Action::Reset | Action::Compact => None,
        };
        let mut ended = Vec::new();
        if command.action == Action::Reset {
            ended = sessions::reset(&mut locked, caller).await?;
            if argument.is_empty() {
                answer(&mut locked, new, "Started afresh.".to_owned()).await?;
            } else {
                new.kind = RunKind::Turn;
                let first = Message::plain(
                    message.key.clone(),
                    message.run_id.clone(),
                    argument.to_owned(),
                    message.options.clone(),
                );
                self.admit(&mut locked, caller, new, &first).await?;
            }
        } else {
            let text = message.text.clone();
            let typed = Body::of_run(&new.run_id, Content::Command { text });
            locked.append(&new.entry_id, caller.authored(typed)).await?;
            if let Some(reply) = reply {
                answer(&mut locked, new, reply).await?;
            } else {
                new.options.focus = Some(prefix(argument, MAX_FOCUS_CHARS).to_owned())
                    .filter(|focus| !focus.is_empty());
                self.start_compaction(
                    &mut locked,
                    caller,
                    new,
                    self.membership.place(&message.key),
                )
                .await?;
            }
        }
        self.commit_and_release(locked, ended).await?;
        Ok(Accepted::Started { interrupted: false })
    }

    fn status(&self, session: &Session) -> String {
        let (agent, model) = (self.agents.of(&session.key), self.agents.model_of(session));
        let used = session
            .details
            .last_usage
            .map_or_else(|| "unknown".to_owned(), |usage| usage.total().to_string());
        let runs = match session.details.open_runs.len() {
            0 => "none".to_owned(),
            open => format!("{open} running or waiting"),
        };
        format!(
            "- Session: `{}`\n- Agent: {}\n- Model: {}\n- Messages: {}\n- Tokens in the last call: {used} of {}\n- Runs: {runs}",
            session.key.as_str(),
            agent.id,
            model.reference(),
            session.message_count(),
            model.context_window(),
        )
    }

    fn context_report(&self, session: &Session, project: &ProjectContext) -> String {
        let agent = self.agents.of(&session.key);
        let mut lines = vec![format!(
            "- System prompt: {} characters",
            project.system_prompt().chars().count()
        )];
        lines.extend(project.files.iter().map(|file| {
            let mark = if file.kept_chars < file.chars {
                " (truncated)"
            } else {
                ""
            };
            format!(
                "- `{}`: {} of {} characters{mark}",
                file.name, file.kept_chars, file.chars
            )
        }));
        if project.files.is_empty() {
            lines.push("- No workspace files".to_owned());
        }
        lines.push(format!(
            "- Limits: {} characters a file, {} in all",
            agent.bootstrap_max_chars, agent.bootstrap_total_max_chars
        ));
        lines.push(format!(
            "- Context window: {} tokens",
            self.agents.model_of(session).context_window()
        ));
        lines.join("\n")
    }
}

fn help() -> String {
    COMMANDS
        .each_ref()
        .map(|command| format!("- `/{}`: {}", command.name, command.description))
        .join("\n")
}

async fn answer(locked: &mut Locked, new: NewRun, text: String) -> Result<()> {
    let id = new_id();
    locked
        .append(
            &id,
            Body::of_run(&new.run_id, Content::CommandReply { text }),
        )
        .await?;
    Ok(locked
        .record_ended(
            new,
            Ending {
                outcome: Outcome::Final,
                answers: vec![id],
            },
        )
        .await?)
}
