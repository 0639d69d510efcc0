//! What the noisy tenant does. A load prepares, calls [`Noisy::begin`], and bounds its own time.

mod commands;
mod connections;
mod files;
mod forks;
mod photos;
mod searches;

use anyhow::Result;
use clap::ValueEnum;

use super::noisy::Noisy;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Load {
    /// 20 users send three photos each, and then say thanks
    Photos,
    /// The same for 200 users
    ManyPhotos,
    /// 400 downloads that nobody reads
    Downloads,
    /// 100 sockets with 10,000 subscriptions each
    Subscriptions,
    /// 640 searches at once
    Searches,
    /// One fork, rewind, switch and export of a long session
    Branches,
    /// 100 forks of a long session at once, and their deletion
    Forks,
    /// 330 forks of a session with a file of 19 MB
    FileForks,
    /// As many sockets as can be opened
    Sockets,
    /// Background commands, as fast as they start
    Commands,
    /// Files and messages, until the tenant's storage is full
    Storage,
}

impl Load {
    pub fn name(self) -> String {
        let value = self.to_possible_value().expect("no variant is hidden");
        value.get_name().into()
    }

    pub async fn run(self, noisy: &Noisy) -> Result<()> {
        match self {
            Self::Photos => photos::few(noisy).await,
            Self::ManyPhotos => photos::many(noisy).await,
            Self::Downloads => files::downloads(noisy).await,
            Self::Subscriptions => connections::subscriptions(noisy).await,
            Self::Searches => searches::searches(noisy).await,
            Self::Branches => forks::one_at_a_time(noisy).await,
            Self::Forks => forks::many_at_once(noisy).await,
            Self::FileForks => forks::with_a_file(noisy).await,
            Self::Sockets => connections::sockets(noisy).await,
            Self::Commands => commands::commands(noisy).await,
            Self::Storage => files::storage(noisy).await,
        }
    }
}
