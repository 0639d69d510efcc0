//! The names of the limits that keep one tenant from taking the gateway from the others.

use strum::{Display, IntoStaticStr, VariantArray};

/// Refusals and metrics use these names, and `docs/limits.md` explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "camelCase")]
pub enum Limit {
    MaxConnections,
    Subscriptions,
    RequestsInFlight,
    IncomingBytes,
    OutgoingBytes,

    DatabaseConnections,
    DatabaseReads,
    DatabaseBulkWork,
    Forks,
    DataDownloads,

    UploadBytes,
    DownloadBytes,
    FileProcessing,
    FileProcessingBytes,
    ContextBytes,
    PromptFileBytes,

    Rendering,
    Highlighting,
    AllowlistChecks,
    Commands,
    BackgroundCommands,
    ProxyConnections,
    McpCalls,
    ReadToolBytes,
    WebFetchBytes,
    WebPageParsing,
    MaxConcurrent,

    MaxConcurrentRuns,
    DailyTokenBudget,
    MonthlyBudget,
    MaxStorageBytes,
}

impl Limit {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A pod has no room for more of something just now.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Exhausted {
    #[error("the tenant is using all of its share of this pod's {0}: try again shortly")]
    Share(Limit),
    #[error("this pod is at its limit of {0}: try again shortly")]
    Pod(Limit),
}

impl Exhausted {
    pub fn limit(self) -> Limit {
        let (Self::Share(limit) | Self::Pod(limit)) = self;
        limit
    }
}
