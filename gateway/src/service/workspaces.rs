//! A user's own access to their workspace, and what of it goes into a prompt.

use bytes::Bytes;
use claw_config::Agent;
use futures_util::Stream;

use super::{Service, reports};
use crate::agent::SystemPrompt;
use crate::domain::{
    Caller, Error, Permission, Result, RunOptions, Session, SessionKey, WorkspacePath,
};
use crate::settings::Settings;
use crate::tools::Toolset;
use crate::workspace::{Expected, File, Workspace, WriteOptions};

/// A path in the caller's workspace for an agent, as the caller gave it.
#[derive(Clone, Copy)]
pub struct FileAddress<'a> {
    pub agent_id: Option<&'a str>,
    pub path: &'a str,
}

impl Service {
    /// For reading.
    pub fn workspace(&self, caller: &Caller, agent_id: Option<&str>) -> Result<Workspace> {
        caller.require(Permission::Read)?;
        let settings = self.settings.current();
        Ok(settings.workspace(
            &self.workspaces,
            &caller.tenant,
            settings.agent_for(caller, agent_id)?,
        ))
    }

    /// Checks that the caller may change the path, and that it holds what they expect.
    async fn to_change(
        &self,
        caller: &Caller,
        address: FileAddress<'_>,
        expected: Expected<'_>,
    ) -> Result<(Workspace, WorkspacePath, Option<File>)> {
        caller.require(Permission::Manage)?;
        let workspace = self.workspace(caller, address.agent_id)?;
        let path = workspace.path(address.path)?;
        let old = workspace.find_expected(&path, expected).await?;
        Ok((workspace, path, old))
    }

    /// A text file that is replaced keeps its line ends, which a browser's editor does not give back.
    pub async fn save_text(
        &self,
        caller: &Caller,
        address: FileAddress<'_>,
        expected: Expected<'_>,
        text: String,
    ) -> Result<String> {
        let (workspace, path, old) = self.to_change(caller, address, expected).await?;
        let options = WriteOptions::default();
        let written = match old {
            Some(file) => workspace.change_text(&file, options, |_| Ok(text)).await,
            None => workspace.write_text(&path, None, options, text).await,
        };
        Ok(written?.hash)
    }

    pub async fn save_file(
        &self,
        caller: &Caller,
        address: FileAddress<'_>,
        expected: Expected<'_>,
        declared_type: &str,
        body: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<File> {
        let (workspace, path, old) = self.to_change(caller, address, expected).await?;
        workspace
            .upload(&path, old.as_ref(), declared_type, body)
            .await?;
        workspace.find(&path).await?.ok_or(Error::FileChanged)
    }

    /// Returns how many files are deleted.
    pub async fn delete_path(
        &self,
        caller: &Caller,
        address: FileAddress<'_>,
        expected: Expected<'_>,
        is_recursive: bool,
    ) -> Result<u64> {
        let (workspace, path, old) = self.to_change(caller, address, expected).await?;
        match old {
            Some(file) => workspace.delete(&file).await.map(|()| 1),
            None => workspace.delete_folder(&path, is_recursive).await,
        }
    }

    /// The prompt and the tools that the caller's next turn in the session would have.
    pub async fn next_prompt<'a>(
        &self,
        caller: &Caller,
        settings: &'a Settings,
        key: &SessionKey,
    ) -> Result<(SystemPrompt, Toolset<'a>)> {
        let session = self
            .session(caller, key)
            .await?
            .unwrap_or_else(|| Session::unstored(key.clone(), None));
        let (tools, _) = self.tools(caller, settings, session).await?;
        let agent: &Agent = tools.context.agent;
        let files = settings
            .workspace(&self.workspaces, &caller.tenant, agent)
            .prompt_files(agent, None)
            .await?;
        let options = RunOptions {
            user: caller.as_starter(),
            time_zone: caller.time_zone.clone(),
            ..RunOptions::default()
        };
        Ok((
            SystemPrompt::new(files, &options, agent.user_timezone.as_deref()),
            tools,
        ))
    }

    pub(super) async fn context_report(
        &self,
        caller: &Caller,
        settings: &Settings,
        key: &SessionKey,
    ) -> Result<String> {
        let (prompt, tools) = self.next_prompt(caller, settings, key).await?;
        Ok(reports::context(&prompt, &tools))
    }
}
