//! Calls that a user is asked about, and what they answered. This JSON is stored.

use claw_config::{ExecAsk, ExecSecurity};
use icu_properties::CodePointSetData;
use icu_properties::props::DefaultIgnorableCodePoint;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::transcript::ToolResult;

/// How many calls one user may always allow.
pub const MAX_STANDING_APPROVALS: usize = 500;

/// A call that needs approval. What is shown and what then runs both come from `tool` and `arguments`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub call_id: String,
    /// The tool's name as the model spelt it.
    pub call_name: String,
    pub tool: String,
    pub arguments: Map<String, Value>,
    pub agent: String,
    /// Equal for calls that do the same, so that "always" can find them.
    pub fingerprint: String,
    /// For a shell command, the rules that made it ask.
    pub policy: Option<(ExecSecurity, ExecAsk)>,
    pub timeout_ms: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Approval {
    pub id: String,
    pub run: i64,
    pub run_id: String,
    /// Which of its run's waits it belongs to, and its place among that wait's calls.
    pub wait: i64,
    pub place: i64,
    /// The run's owner.
    pub owner: String,
    pub question: Question,
    pub created_at: i64,
    pub expires_at: i64,
    pub resolution: Option<Resolution>,
    /// The claim under which the call was started. It is never started under another.
    pub claim: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resolution {
    pub verdict: Verdict,
    pub by: String,
    pub at: i64,
}

/// What a user may answer.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    strum::EnumString,
    strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Choice {
    AllowOnce,
    AllowAlways,
    Deny,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    TimedOut,
    /// Its run was aborted or ended before the call had started.
    Withdrawn,
    #[serde(untagged)]
    Chosen(Choice),
}

/// A call that one user always allows.
pub struct StandingApproval {
    pub id: String,
    pub agent: String,
    pub shown: String,
    pub created_at: i64,
    pub used_at: Option<i64>,
    pub uses: i64,
}

impl Question {
    /// The SSH host that a command is for.
    pub fn host(&self) -> Option<&str> {
        let host = self
            .policy
            .and(self.arguments.get("host"))?
            .as_str()?
            .trim();
        (!host.is_empty()).then_some(host)
    }

    pub fn is_background(&self) -> bool {
        self.policy.is_some() && self.arguments.get("background") == Some(&Value::Bool(true))
    }

    /// What the model is told if the turn ends before the user is asked.
    pub(super) fn unasked(&self) -> ToolResult {
        ToolResult {
            call_id: self.call_id.clone(),
            name: self.call_name.clone(),
            text: "Nothing was done: the call needed the user's approval, and the turn ended before they were asked.".to_owned(),
            is_error: true,
        }
    }

    /// The command, or an MCP tool and its arguments. Characters that could hide a part of it are escaped.
    pub fn shown(&self) -> String {
        let text = match self.policy.and(self.arguments.get("command")) {
            Some(Value::String(command)) => command.clone(),
            _ => format!("{} {}", self.tool, Value::from(self.arguments.clone())),
        };
        escape_invisible(&text)
    }

    /// The same, after where and how it runs, for a place that has only one text.
    pub fn shown_with_place(&self) -> String {
        let host = self.host().map(|host| {
            format!(
                "[on {}] ",
                escape_invisible(&host.escape_debug().to_string())
            )
        });
        let background = if self.is_background() {
            "[in the background] "
        } else {
            ""
        };
        format!("{}{background}{}", host.unwrap_or_default(), self.shown())
    }
}

fn escape_invisible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match is_invisible(character) {
            true => shown.extend(character.escape_unicode()),
            false => shown.push(character),
        }
    }
    shown
}

fn is_invisible(character: char) -> bool {
    let is_blank = character.is_whitespace() || character.is_control();
    let is_annotation_mark = matches!(character, '\u{fff9}'..='\u{fffb}');
    (is_blank && !matches!(character, ' ' | '\n' | '\t'))
        || is_annotation_mark
        || CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(character)
}

impl Verdict {
    pub fn allows(self) -> bool {
        matches!(self, Self::Chosen(Choice::AllowOnce | Choice::AllowAlways))
    }

    /// Why the call did not run, in OpenClaw's words.
    pub fn refusal(self) -> Option<&'static str> {
        match self {
            Self::Chosen(Choice::Deny) => Some("user-denied"),
            Self::Chosen(_) => None,
            Self::TimedOut => Some("approval-timeout"),
            Self::Withdrawn => Some("run-aborted"),
        }
    }
}

impl Approval {
    pub fn verdict(&self) -> Option<Verdict> {
        self.resolution.as_ref().map(|it| it.verdict)
    }

    /// Whether its call has neither started nor been refused.
    pub fn is_open(&self) -> bool {
        self.claim.is_none() && self.verdict().is_none_or(Verdict::allows)
    }

    /// What the model is told of a call that was refused.
    pub(super) fn refusal(&self) -> Option<ToolResult> {
        let (reason, question) = (self.verdict()?.refusal()?, &self.question);
        let (kind, call) = match question.policy {
            Some(_) => ("Exec", question.shown()),
            None => ("Call", question.tool.clone()),
        };
        let call = crate::transcript::prefix(&call, 1000);
        Some(ToolResult {
            call_id: question.call_id.clone(),
            name: question.call_name.clone(),
            text: format!("{kind} denied (gateway id={}, {reason}): {call}", self.id),
            is_error: true,
        })
    }
}
