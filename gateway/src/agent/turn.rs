//! What every step of a turn needs: its agent, its run, and the session's tools and window.

use std::sync::Arc;

use claw_config::{Agent, CoreTool};

use super::agents::Agents;
use super::run::{TurnError, TurnHost};
use super::window::Window;
use crate::domain::{RunOptions, Session};
use crate::model::{Meter, Model};
use crate::store::Context;
use crate::tools::{ToolContext, Toolset};

pub struct Turn<'a, R> {
    pub agents: &'a Agents,
    pub agent: &'a Agent,
    pub options: &'a RunOptions,
    pub account_user: Option<&'a str>,
    pub meter: &'a Meter,
    pub run: &'a R,
}

impl<'a, R: TurnHost> Turn<'a, R> {
    pub(super) async fn tools(&self, session: &Session, model: Arc<Model>) -> Toolset<'a> {
        let context = ToolContext {
            session: session.clone(),
            account_user: self.account_user.map(str::to_owned),
            agent: self.agent,
            model,
        };
        let mut offered = self.agents.tools.offer(context).await;
        // A job or a hook must not make further jobs.
        if self.options.is_unattended() {
            offered.tools.remove(CoreTool::Automations.name());
        }
        if let Some(client) = &self.options.client {
            // An API client gets only the reply, and would never see what `message` sends.
            let is_kept = |name: &str| name != CoreTool::Message.name() && !client.has_tool(name);
            offered.tools.retain(|name, _| is_kept(name));
        }
        offered
    }

    /// Reads the transcript. It is read again if the model's server then reports a larger window.
    pub(super) async fn context(&self) -> Result<Context, TurnError> {
        let budget = |session: &Session| self.window(session).read_budget();
        let context = self.with_model_of_run(self.run.context(budget).await?);
        let assumed = budget(&context.session);
        self.agents
            .model_of(&context.session, self.options.groups())
            .prepare()
            .await;
        match context.overflows && budget(&context.session) > assumed {
            true => {
                drop(context);
                Ok(self.with_model_of_run(self.run.context(budget).await?))
            }
            false => Ok(context),
        }
    }

    /// This copy of the session is never stored.
    fn with_model_of_run(&self, mut context: Context) -> Context {
        if let Some(model) = self.options.client.as_ref().and_then(|it| it.model.clone()) {
            context.session.details.model = Some(model);
        }
        context
    }

    pub(super) fn window(&self, session: &Session) -> Window {
        Window::new(
            self.agent,
            &self.agents.model_of(session, self.options.groups()),
            session.row,
        )
    }
}
