//! What every step of a turn needs: its agent, its run, and the session's tools and window.

use std::sync::Arc;

use claw_config::Agent;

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
    pub meter: &'a Meter,
    pub run: &'a R,
}

impl<'a, R: TurnHost> Turn<'a, R> {
    pub(super) async fn tools(&self, session: &Session, model: Arc<Model>) -> Toolset<'a> {
        let context = ToolContext {
            session: session.clone(),
            agent: self.agent,
            model,
        };
        self.agents.tools.offer(context).await
    }

    /// Reads the transcript. It is read again if the model's server then reports a larger window.
    pub(super) async fn context(&self) -> Result<Context, TurnError> {
        let budget = |session: &Session| self.window(session).read_budget();
        let context = self.run.context(budget).await?;
        let assumed = budget(&context.session);
        self.agents
            .model_of(&context.session, self.options.groups())
            .prepare()
            .await;
        match context.overflows && budget(&context.session) > assumed {
            true => {
                drop(context);
                self.run.context(budget).await
            }
            false => Ok(context),
        }
    }

    pub(super) fn window(&self, session: &Session) -> Window {
        Window::new(
            self.agent,
            &self.agents.model_of(session, self.options.groups()),
            session.row,
        )
    }
}
