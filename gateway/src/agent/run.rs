//! The interface between an agent and the run that it works for.

use claw_config::Agent;

use crate::domain::{ErrorKind, Question, Session};
use crate::model::{Model, ModelError};
use crate::shares::Reserved;
use crate::store::{Context, StoredFile};
use crate::tools::ToolHost;
use crate::transcript::Content;
use crate::workspace::PromptFiles;

/// Dropping the agent's future stops all that it has started.
pub trait TurnHost: ToolHost {
    /// The transcript as it is now, within the bytes that `budget` allows. It waits for memory, so
    /// the caller must hold no other context.
    fn context(
        &self,
        budget: impl Fn(&Session) -> usize + Send + Sync,
    ) -> impl Future<Output = Result<Context, TurnError>> + Send;

    fn prompt_files(
        &self,
        agent: &Agent,
    ) -> impl Future<Output = Result<PromptFiles, TurnError>> + Send;

    fn find_file(
        &self,
        id: &str,
    ) -> impl Future<Output = Result<Option<StoredFile>, TurnError>> + Send;

    /// Waits until the pod has this much memory for the files of one prompt.
    fn reserve_for_files(&self, bytes: usize) -> impl Future<Output = Option<Reserved>> + Send;

    /// At least the first `bytes` of the file, or of a document's text.
    fn read_file(
        &self,
        file: &StoredFile,
        bytes: usize,
    ) -> impl Future<Output = Result<Option<Vec<u8>>, TurnError>> + Send;

    /// Starts a reply, and discards the text of an unfinished one.
    fn begin_reply(&self, model: &Model);

    fn emit(&self, text: &str);

    /// Returns once `content` is stored, if the run may continue.
    fn commit(&self, content: Content) -> impl Future<Output = Result<(), TurnError>> + Send;

    /// The approved calls that the turn has waited for, if it has. They count as started from now on.
    fn claim_approved(
        &self,
    ) -> impl Future<Output = Result<Option<(Session, Vec<Question>)>, TurnError>> + Send;

    /// Lets steering messages into the transcript, between two model calls.
    fn admit_steering(&self) -> impl Future<Output = Result<(), TurnError>> + Send;
}

/// Why an agent did not finish.
#[derive(Debug)]
pub enum TurnError {
    /// The run was told to stop, and has recorded the reason itself.
    Stopped,
    Failed {
        kind: ErrorKind,
        message: String,
    },
}

impl TurnError {
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed {
            kind: ErrorKind::Unknown,
            message: message.into(),
        }
    }

    /// Adds what the user can do about a failure.
    pub(super) fn with_advice(mut self, advice: &str) -> Self {
        if let Self::Failed { message, .. } = &mut self {
            *message = format!("{}. {advice}", message.trim_end_matches('.'));
        }
        self
    }
}

impl From<ModelError> for TurnError {
    fn from(error: ModelError) -> Self {
        Self::Failed {
            kind: error.kind,
            message: error.message,
        }
    }
}
