//! Slash commands. They and their replies are stored and shown, but the model sees neither.

use strum::{EnumMessage, EnumString, IntoStaticStr, VariantArray};

use super::compact::start_compaction;
use super::send::{run_for, start_or_queue};
use super::{AbortTarget, Aborted, Accepted, abort, reset};
use crate::domain::{
    Assignment, Caller, Decided, Decision, Ending, Message, Outcome, Permission, Run, RunKind,
    Session,
};
use crate::transcript::{AbortCause, Body, Content, prefix};

const MAX_FOCUS_CHARS: usize = 2000;

/// Users are shown each variant's doc comment as its description.
#[derive(Clone, Copy, PartialEq, Eq, EnumMessage, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum SlashCommand {
    /// Stop the current run and drop what is queued
    Stop,
    /// Start afresh; any text after it is the first message
    New,
    /// The same as /new
    Reset,
    /// Summarise the older turns; any text after it says what to dwell on
    Compact,
    /// Answer a request for approval: ID, then allow-once, allow-always or deny
    Approve,
    /// Show this session's model, size and runs
    Status,
    /// Show which workspace files the model is given
    Context,
    /// List these commands
    Help,
}

impl SlashCommand {
    pub const ALL: &[Self] = Self::VARIANTS;

    /// The command that a message is, and the text after it. An unknown one is an ordinary message.
    pub fn parse(message: &Message) -> Option<(Self, &str)> {
        let is_allowed = message.allows_commands && message.uploads.is_empty();
        let line = message
            .text
            .trim()
            .strip_prefix('/')
            .filter(|_| is_allowed)?;
        let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        Some((name.parse().ok()?, argument.trim()))
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn description(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }

    pub fn takes_text(self) -> bool {
        matches!(
            self,
            Self::New | Self::Reset | Self::Compact | Self::Approve
        )
    }

    pub fn permission(self) -> Permission {
        match self {
            Self::New | Self::Reset | Self::Compact => Permission::Manage,
            Self::Stop | Self::Approve | Self::Status | Self::Context | Self::Help => {
                Permission::Write
            }
        }
    }
}

/// `/stop`. Its key is recorded, so that a repeat of the request cannot abort a later run.
pub fn slash_stop(
    decision: &mut Decision<'_>,
    caller: &Caller,
    message: &Message,
) -> Decided<Aborted> {
    let mut receipt = run_for(decision, caller, message);
    if !decision.session().is_stored() || decision.earlier_use(&receipt)?.is_some() {
        return Ok(Aborted::default());
    }
    (receipt.kind, receipt.options.silent) = (RunKind::Receipt, true);
    decision.end(receipt, Outcome::Final.into())?;
    abort(
        decision,
        caller,
        &AbortTarget::default(),
        AbortCause::StopCommand,
    )
}

/// Any other command. `report` writes the reply of one that changes nothing. Also returns the runs ended.
pub fn slash_command(
    decision: &mut Decision<'_>,
    caller: &Caller,
    message: &Message,
    (command, argument): (SlashCommand, &str),
    report: impl Fn(&Session) -> String,
) -> Decided<(Accepted, Vec<Assignment>)> {
    decision.open_session(caller)?;
    let mut run = run_for(decision, caller, message);
    if let Some(earlier) = decision.earlier_use(&run)? {
        return Ok((Accepted::Repeated(Box::new(earlier.clone())), Vec::new()));
    }
    decision.apply_storage_limit();
    let typed = Content::Command {
        text: message.text.clone(),
    };
    let typed = Body {
        author: caller.author(),
        ..decision.body(Some(&run.run_id), typed)
    };
    let mut ended = Vec::new();
    match command {
        SlashCommand::New | SlashCommand::Reset => {
            ended = reset(decision, caller, None)?;
            if argument.is_empty() {
                reply(decision, run, "Started afresh.".to_owned())?;
            } else {
                let first = Message {
                    text: argument.to_owned(),
                    reply_to_id: None,
                    ..message.clone()
                };
                start_or_queue(decision, caller, run, &first)?;
            }
        }
        SlashCommand::Compact => {
            decision.append(&run.entry_id, typed);
            run.options.focus =
                (!argument.is_empty()).then(|| prefix(argument, MAX_FOCUS_CHARS).to_owned());
            start_compaction(decision, caller, run, decision.pod())?;
        }
        _ => {
            let text = report(decision.session());
            decision.append(&run.entry_id, typed);
            reply(decision, run, text)?;
        }
    }
    Ok((Accepted::Stored, ended))
}

fn reply(decision: &mut Decision<'_>, run: Run, text: String) -> Decided<()> {
    let answers = vec![decision.append_new(Some(&run.run_id), Content::CommandReply { text })];
    decision.end(
        Run {
            kind: RunKind::Receipt,
            ..run
        },
        Ending {
            outcome: Outcome::Final,
            answers,
        },
    )
}
