//! The tools that one session has with one model: what is offered, and so what may be called.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use claw_config::{CoreTool, ToolProfile, ToolsConfig};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;

use super::automations;
use super::budgets::Budgets;
use super::definition::{About, Outcome, schema};
use super::excerpt::Excerpt;
use super::files::{delete, edit, find, memory, read, write};
use super::mcp::{self, Discovery, McpTool};
use super::web_fetch::{self, WebFetch};
use super::{ToolContext, ToolHost, approval, exec, message, process, repair, status};
use crate::domain::Question;
use crate::metrics::METRICS;
use crate::model::{Schema, ToolSpec};
use crate::sandbox::Sandbox;
use crate::traces::{Span, SpanKind};
use crate::transcript::{ToolCall, ToolResult, headline};

const DEFAULT_OUTPUT_BYTES: u32 = 32 * 1024;
/// In tokens. In a smaller window, the definitions of these tools would leave little room for the chat.
const MIN_WINDOW_FOR_ALL_TOOLS: u64 = 4000;
const FOR_LARGER_WINDOWS: [CoreTool; 7] = [
    CoreTool::Automations,
    CoreTool::DeleteFile,
    CoreTool::Edit,
    CoreTool::FindFiles,
    CoreTool::MemoryGet,
    CoreTool::MemorySearch,
    CoreTool::Write,
];

pub enum Tool<'a> {
    Core(CoreTool),
    Mcp(&'a mcp::Server, Arc<McpTool>),
}

pub enum Called {
    Done(ToolResult),
    /// Nothing was done, because the call needs approval.
    Asks(Box<Question>),
}

pub struct Toolset<'a> {
    pub profile: ToolProfile,
    /// In the order of their names, so that a prompt is the same bytes on every pod and turn.
    pub tools: BTreeMap<String, Tool<'a>>,
    /// The MCP servers whose tools are missing until the user connects their account.
    unconnected: Vec<&'a str>,
    pub context: ToolContext<'a>,
    /// The user's, as the system prompt names it.
    pub time_zone: String,
    pub(super) config: &'a ToolsConfig,
    pub(super) targets: exec::Targets<'a>,
    budgets: &'a Budgets,
    web_fetch: &'a WebFetch,
    max_output_bytes: usize,
    /// Tokio's mutex is fair, so one reply's messages are sent in order.
    sending: Mutex<()>,
}

impl<'a> Toolset<'a> {
    pub(super) fn new(
        config: &'a ToolsConfig,
        budgets: &'a Budgets,
        sandbox: &'a Arc<Sandbox>,
        web_fetch: &'a WebFetch,
        context: ToolContext<'a>,
        listings: &[(&'a mcp::Server, Discovery)],
    ) -> Self {
        let policy = context.policy(config);
        let targets = exec::Targets::new(&config.exec, budgets, sandbox, &policy, &context);
        let mut tools = BTreeMap::new();
        let has_room = context.model.context_window() >= MIN_WINDOW_FOR_ALL_TOOLS;
        for &tool in CoreTool::ALL
            .iter()
            .filter(|it| has_room || !FOR_LARGER_WINDOWS.contains(it))
        {
            if policy.permits(tool) && tool.is_usable(config, !targets.is_empty()) {
                tools.insert(tool.name().to_owned(), Tool::Core(tool));
            }
        }
        let mut unconnected = Vec::new();
        for &(server, ref listing) in listings {
            if let Discovery::NeedsAccount = listing {
                unconnected.push(server.name.as_str());
            }
            for tool in listing.tools() {
                let as_listed = format!("{}{}", server.prefix, tool.own_name);
                if policy.permits_mcp_tool(&[&tool.name, &as_listed]) {
                    tools.insert(tool.name.clone(), Tool::Mcp(server, tool));
                }
            }
        }
        Self {
            profile: policy.profile(),
            time_zone: "UTC".to_owned(),
            tools,
            unconnected,
            context,
            config,
            targets,
            budgets,
            web_fetch,
            max_output_bytes: config.max_output_bytes.unwrap_or(DEFAULT_OUTPUT_BYTES) as usize,
            sending: Mutex::default(),
        }
    }

    pub fn has(&self, tool: CoreTool) -> bool {
        self.tools.contains_key(tool.name())
    }

    /// For the system prompt.
    pub fn advice_on_accounts(&self) -> Option<String> {
        (!self.unconnected.is_empty()).then(|| {
            format!(
                "# Accounts\n\nYou have no tools for these services until the user connects their own account: {}. \
                If a request needs one, tell them to connect it {}.",
                json!(self.unconnected),
                mcp::WHERE_TO_CONNECT
            )
        })
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        let specs = self.tools.iter().map(|(name, tool)| ToolSpec {
            name: name.clone(),
            description: tool.description().to_owned(),
            parameters: self.parameters(tool),
            is_external: matches!(tool, Tool::Mcp(..)),
        });
        specs.collect()
    }

    fn parameters(&self, tool: &Tool<'_>) -> Schema {
        macro_rules! built_once {
            ($schema:expr) => {{
                static SCHEMA: LazyLock<Schema> = LazyLock::new(|| $schema.into());
                SCHEMA.clone()
            }};
        }
        match tool {
            Tool::Core(CoreTool::Automations) => built_once!(automations::parameters()),
            Tool::Core(CoreTool::DeleteFile) => built_once!(delete::parameters()),
            Tool::Core(CoreTool::Edit) => built_once!(edit::parameters()),
            Tool::Core(CoreTool::Exec) => self.targets.parameters().into(),
            Tool::Core(CoreTool::FindFiles) => built_once!(find::parameters()),
            Tool::Core(CoreTool::MemoryGet) => built_once!(memory::get_parameters()),
            Tool::Core(CoreTool::MemorySearch) => built_once!(memory::search_parameters()),
            Tool::Core(CoreTool::Message) => built_once!(message::parameters()),
            Tool::Core(CoreTool::Process) => built_once!(process::parameters()),
            Tool::Core(CoreTool::Read) => built_once!(read::parameters()),
            Tool::Core(CoreTool::SessionStatus) => built_once!(schema(json!({}), &[])),
            Tool::Core(CoreTool::WebFetch) => built_once!(web_fetch::parameters()),
            Tool::Core(CoreTool::Write) => built_once!(write::parameters()),
            Tool::Mcp(_, tool) => tool.parameters.clone(),
        }
    }

    /// The result has at most `room` bytes, or fewer if the settings say so.
    pub async fn call(&self, call: &ToolCall, host: &impl ToolHost, room: usize) -> Called {
        let limit = room.min(self.max_output_bytes);
        // These futures are large, and would otherwise be part of every turn's.
        let outcome = match Box::pin(self.screen(call, host)).await {
            Ok((_, _, Some(question))) => return Called::Asks(Box::new(question)),
            Ok((tool, arguments, None)) => {
                Box::pin(self.run(&call.id, tool, arguments, host, limit)).await
            }
            Err(refusal) => Err(refusal),
        };
        Called::Done(result(&call.id, &call.name, &outcome, limit))
    }

    /// Runs exactly what was shown, unless the rules have changed and now forbid it.
    pub async fn call_approved(
        &self,
        question: Question,
        host: &impl ToolHost,
        room: usize,
    ) -> ToolResult {
        let limit = room.min(self.max_output_bytes);
        let calling = async {
            let tool = self
                .tools
                .get(&question.tool)
                .ok_or("Nothing was done: this session no longer has the tool.")?;
            if let Tool::Core(CoreTool::Exec) = tool {
                approval::screen_command(
                    self.config,
                    self.budgets,
                    &self.context,
                    &question.arguments,
                    host,
                )
                .await?;
            }
            self.run(&question.call_id, tool, question.arguments, host, limit)
                .await
        };
        let outcome = Box::pin(calling).await;
        result(&question.call_id, &question.call_name, &outcome, limit)
    }

    /// Finds the tool, repairs the arguments, and says what the user must be asked first.
    async fn screen(
        &self,
        call: &ToolCall,
        host: &impl ToolHost,
    ) -> Result<(&Tool<'a>, Map<String, Value>, Option<Question>), String> {
        let repaired = || {
            self.tools
                .get_key_value(repair::tool_name(&call.name, self.tools.keys())?)
        };
        let (name, tool) = self.tools.get_key_value(&call.name).or_else(repaired).ok_or_else(|| {
            let name = headline(&call.name, 100);
            format!("This session has no tool named {name:?}. Use only the tools that you were offered.")
        })?;
        let arguments = serde_json::from_str(&call.arguments).map_err(|error| {
            format!("The arguments are no JSON object, so nothing was done: {error}")
        })?;
        let arguments = repair::arguments(arguments, self.parameters(tool).value());
        // This follows the repair, which can turn a string into the JSON that it holds.
        if ToolCall::is_too_deep(&arguments) {
            return Err(format!(
                "Nothing was done: arguments can be nested at most {} deep.",
                ToolCall::MAX_DEPTH
            ));
        }
        let (asks, policy) = match tool {
            Tool::Core(CoreTool::Exec) => {
                parse::<exec::Arguments>(arguments.clone())?;
                let policy = approval::screen_command(
                    self.config,
                    self.budgets,
                    &self.context,
                    &arguments,
                    host,
                )
                .await?;
                (policy.is_some(), policy)
            }
            Tool::Core(_) => (false, None),
            Tool::Mcp(server, tool) => (server.asks_before(tool), None),
        };
        let question = match asks {
            true => {
                approval::question(
                    self.config,
                    &self.context,
                    (call, name, &arguments),
                    policy,
                    host,
                )
                .await?
            }
            false => None,
        };
        Ok((tool, arguments, question))
    }

    /// Dispatches the call, with its span and its metrics.
    async fn run(
        &self,
        call_id: &str,
        tool: &Tool<'_>,
        arguments: Map<String, Value>,
        host: &impl ToolHost,
        limit: usize,
    ) -> Outcome {
        // A server chooses its tools' names, so they are no labels.
        let (name, label) = match tool {
            Tool::Core(tool) => (tool.name(), tool.name()),
            Tool::Mcp(server, tool) => (tool.name.as_str(), server.prefix.as_str()),
        };
        let mut span = Span::start(
            host.traceparent(),
            SpanKind::Internal,
            format_args!("execute_tool {name}"),
        );
        span.text("gen_ai.operation.name", "execute_tool")
            .text("gen_ai.tool.name", name)
            .text("gen_ai.tool.call.id", call_id);
        let _timer = METRICS
            .tool_duration
            .with_label_values(&[label])
            .start_timer();
        let outcome = Box::pin(self.dispatch(tool, arguments, host, limit)).await;
        let ending = if outcome.is_ok() { "ok" } else { "error" };
        METRICS.tool_calls.with_label_values(&[label, ending]).inc();
        outcome.inspect_err(|_| span.fail("tool_error"))
    }

    async fn dispatch(
        &self,
        tool: &Tool<'_>,
        arguments: Map<String, Value>,
        host: &impl ToolHost,
        limit: usize,
    ) -> Outcome {
        let (session, files) = (&self.context.session, host.files());
        let (key, context_id) = (&session.key, session.context_id());
        match tool {
            Tool::Core(CoreTool::Automations) => {
                automations::call(arguments, &self.time_zone, host).await
            }
            Tool::Core(CoreTool::DeleteFile) => delete::call(parse(arguments)?, files).await,
            Tool::Core(CoreTool::Edit) => edit::call(parse(arguments)?, files, context_id).await,
            Tool::Core(CoreTool::Exec) => self.targets.call(parse(arguments)?, host, limit).await,
            Tool::Core(CoreTool::FindFiles) => find::call(parse(arguments)?, files, limit).await,
            Tool::Core(CoreTool::MemoryGet) => memory::get(parse(arguments)?, files, limit).await,
            Tool::Core(CoreTool::MemorySearch) => {
                memory::search(parse(arguments)?, files, limit).await
            }
            Tool::Core(CoreTool::Message) => {
                let _in_order = self.sending.lock().await;
                message::call(parse(arguments)?, key, host).await
            }
            Tool::Core(CoreTool::Process) => process::call(parse(arguments)?, host, limit).await,
            Tool::Core(CoreTool::Read) => read::call(parse(arguments)?, files, limit).await,
            Tool::Core(CoreTool::SessionStatus) => Ok(status::report(&self.context)),
            Tool::Core(CoreTool::WebFetch) => {
                (self.web_fetch)
                    .call(parse(arguments)?, &key.tenant, self.budgets, limit)
                    .await
            }
            Tool::Core(CoreTool::Write) => write::call(parse(arguments)?, files, context_id).await,
            Tool::Mcp(server, tool) => {
                let _room = self
                    .budgets
                    .mcp_call(&key.tenant, server.weight(), server.request_limit())
                    .await?;
                let user = self.context.account_user.as_deref();
                server.call(&key.tenant, user, tool, arguments).await
            }
        }
    }
}

impl Tool<'_> {
    pub fn description(&self) -> &str {
        match self {
            Self::Core(tool) => about(*tool).description,
            Self::Mcp(_, tool) => &tool.description,
        }
    }
}

pub fn about(tool: CoreTool) -> About {
    match tool {
        CoreTool::Automations => automations::ABOUT,
        CoreTool::DeleteFile => delete::ABOUT,
        CoreTool::Edit => edit::ABOUT,
        CoreTool::Exec => exec::ABOUT,
        CoreTool::FindFiles => find::ABOUT,
        CoreTool::MemoryGet => memory::ABOUT_GET,
        CoreTool::MemorySearch => memory::ABOUT_SEARCH,
        CoreTool::Message => message::ABOUT,
        CoreTool::Process => process::ABOUT,
        CoreTool::Read => read::ABOUT,
        CoreTool::SessionStatus => status::ABOUT,
        CoreTool::WebFetch => web_fetch::ABOUT,
        CoreTool::Write => write::ABOUT,
    }
}

fn result(call_id: &str, name: &str, outcome: &Outcome, limit: usize) -> ToolResult {
    let (Ok(text) | Err(text)) = outcome;
    ToolResult {
        text: match text.trim() {
            "" => "(no output)".to_owned(),
            _ => Excerpt::of(text, limit),
        },
        is_error: outcome.is_err(),
        call_id: call_id.to_owned(),
        name: name.to_owned(),
    }
}

fn parse<T: DeserializeOwned>(arguments: Map<String, Value>) -> Result<T, String> {
    serde_path_to_error::deserialize(Value::Object(arguments))
        .map_err(|error| format!("The arguments are not valid: {error}"))
}
