//! Which tools there are, from the stored listings. Nothing here connects to an MCP server.

use super::Service;
use crate::domain::{Caller, Permission, Result, Session};
use crate::settings::Settings;
use crate::tools::{Report, ToolContext, Toolset};

impl Service {
    pub async fn mcp_tools<'a>(
        &self,
        caller: &Caller,
        settings: &'a Settings,
    ) -> Result<Vec<Report<'a>>> {
        caller.require(Permission::Read)?;
        Ok(settings.agents.tools.discovered(&caller.tenant).await?)
    }

    /// The tools that the session's next run would have.
    pub async fn tools<'a>(
        &self,
        caller: &Caller,
        Settings { agents, .. }: &'a Settings,
        session: Session,
    ) -> Result<(Toolset<'a>, Vec<Report<'a>>)> {
        caller.require(Permission::Read)?;
        agents.require_agent(agents.of(&session.key), &caller.groups)?;
        let context = ToolContext {
            agent: agents.of(&session.key),
            model: agents.model_of(&session, &caller.groups),
            session,
        };
        Ok(agents.tools.effective(context).await?)
    }
}
