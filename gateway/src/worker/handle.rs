//! What the worker's parts share.

use std::sync::Arc;

use super::tasks::Tasks;
use crate::domain::Limit;
use crate::settings::SettingsWatch;
use crate::shares::Budget;
use crate::workspace::Workspaces;
use crate::writer::Writer;

const DEFAULT_ACTIVE_RUNS: u32 = 5000;

pub struct Worker {
    pub(super) writer: Arc<Writer>,
    pub(super) workspaces: Arc<Workspaces>,
    pub(super) settings: SettingsWatch,
    /// One permit for each run that this pod may work on at once.
    pub(super) run_permits: Budget,
    pub(super) tasks: Tasks,
    /// The memory of the transcripts, and of the files, that model calls hold.
    pub(super) contexts: Budget,
    pub(super) prompt_files: Budget,
}

impl Worker {
    pub fn new(writer: Arc<Writer>, workspaces: Arc<Workspaces>, settings: SettingsWatch) -> Self {
        let most = settings.current().config.agents.defaults.max_concurrent;
        let bytes = settings.current().memory.part(8);
        let most = most.map_or(DEFAULT_ACTIVE_RUNS, u32::from) as usize;
        let run_permits =
            Budget::with_all_for_default(Limit::MaxConcurrent, most, most.div_ceil(2));
        Self {
            writer,
            workspaces,
            settings,
            run_permits,
            tasks: Tasks::default(),
            contexts: Budget::new(Limit::ContextBytes, bytes, bytes / 2).for_long_use(),
            prompt_files: Budget::new(Limit::PromptFileBytes, bytes, bytes / 2).for_long_use(),
        }
    }
}
