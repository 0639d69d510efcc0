//! The rules: what sessions and runs are, who may do what, and how a command changes them.
//! Nothing here does I/O or knows a wire protocol.

mod approval;
mod budget;
mod calendar;
mod caller;
mod client_settings;
pub mod commands;
mod commit;
mod decision;
mod error;
mod exec_rules;
mod jobs;
mod key;
mod limit;
mod message;
mod money;
mod outcome;
mod payer;
mod permissions;
mod personal_token;
mod records;
mod run;
mod session;
mod slack;
mod spending;
#[cfg(test)]
pub mod tests;
mod user;
mod workspace_path;

pub use approval::{
    Approval, Choice, MAX_STANDING_APPROVALS, Question, Resolution, StandingApproval, Verdict,
};
pub use budget::{BudgetKind, Budgets};
pub use calendar::{DAY_MS, date_of, day_of, month_of};
pub use caller::{Caller, LogIn, Owns};
pub use claw_protocol::Scope;
pub use client_settings::{ClientSettings, ClientTool, Generation, ReplyFormat, ToolChoice};
pub use commit::{Commit, CommitHead, Fact};
pub use decision::*;
pub use error::{Error, Result};
pub use exec_rules::ExecRules;
pub use jobs::*;
pub use key::{SessionKey, Tenant};
pub use limit::{Exhausted, Limit};
pub use message::{Follows, History, Message, Upload};
pub use money::{Cost, Money, Price};
pub use outcome::{Ending, ErrorKind, Outcome};
pub use payer::Payer;
pub use permissions::Permission;
pub use personal_token::{MAX_PERSONAL_TOKENS, PersonalToken};
pub use records::AuditRecord;
pub use run::{
    Assignment, Attempt, ModelCalls, Origin, ResultFor, Run, RunKind, RunOptions, RunState,
    Starter, Stop, Waits, reference,
};
pub use session::{Details, SendPolicy, Session, SessionState};
pub use slack::*;
pub use spending::{Spending, UsagePlace, Used};
pub use user::{Identity, IdentitySource, Move, User, UserChange, name_in_user_id};
pub use workspace_path::*;
