//! The tools of an API client. The model is offered them, and the client makes the calls.

use super::run::{TurnError, TurnHost};
use super::turn::Turn;
use crate::model::ToolSpec;
use crate::tools::Toolset;
use crate::transcript::Content;

impl<R: TurnHost> Turn<'_, R> {
    /// The agent's tools and the client's. Where the client demands a call, only its own are offered.
    pub(super) fn specs(&self, tools: &Toolset<'_>) -> Vec<ToolSpec> {
        let mut specs = if self.must_call_client() {
            Vec::new()
        } else {
            tools.specs()
        };
        let theirs = self.options.client.iter().flat_map(|it| &it.tools);
        specs.extend(theirs.map(|tool| ToolSpec {
            name: tool.name.clone(),
            description: tool.description.clone(),
            parameters: tool.parameters.clone().into(),
            is_external: false,
        }));
        specs
    }

    pub(super) fn has_client_tools(&self) -> bool {
        self.options
            .client
            .as_ref()
            .is_some_and(|it| !it.tools.is_empty())
    }

    pub(super) fn must_call_client(&self) -> bool {
        self.options
            .client
            .as_ref()
            .is_some_and(|it| it.generation.tool_choice.demands_call())
    }

    /// Whether an earlier attempt has stored calls for the client, and has not ended the run.
    pub(super) async fn has_called_client(&self) -> Result<bool, TurnError> {
        if !self.has_client_tools() {
            return Ok(false);
        }
        let (context, mut answered) = (self.context().await?, Vec::new());
        for entry in context.entries.iter().rev() {
            match &entry.body.content {
                Content::ToolResult(result) => answered.push(&result.call_id),
                Content::Assistant(answer) => {
                    let mut calls = answer.reply.tool_calls.iter();
                    return Ok(calls.any(|it| {
                        self.options.is_client_tool(&it.name) && !answered.contains(&&it.id)
                    }));
                }
                Content::User(_) => break,
                _ => {}
            }
        }
        Ok(false)
    }
}
