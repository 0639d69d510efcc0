//! A request for a chat completion: its body and its headers.

use axum::http::{HeaderMap, StatusCode};
use claw_config::{CoreTool, ThinkingLevel};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::body::{parse, parse_field};
use super::bounded::Bounded;
use super::errors::ApiError;
use super::messages::{self, Message};
use super::models::{DEFAULT_MODEL, agent_in};
use crate::domain::{Caller, ClientSettings, ClientTool, Generation, ReplyFormat, ToolChoice};
use crate::service::{Completion, Conversation, Destination};
use crate::settings::Settings;

/// These are stored with the run, and read at each of its steps.
const MAX_SETTINGS_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 400;
const MAX_SCHEMA_DEPTH: usize = 64;
/// The sessions of the gateway's own work.
const RESERVED_PREFIXES: [&str; 3] = ["subagent:", "cron:", "acp:"];

/// Other fields do not change the answer, and are ignored.
#[derive(Deserialize)]
struct Body {
    model: Option<String>,
    messages: Bounded<Message, 10_000>,
    user: Option<String>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,

    temperature: Option<f64>,
    top_p: Option<f64>,
    frequency_penalty: Option<f64>,
    presence_penalty: Option<f64>,
    seed: Option<i64>,
    max_tokens: Option<u64>,
    max_completion_tokens: Option<u64>,
    reasoning_effort: Option<String>,
    parallel_tool_calls: Option<bool>,
    stop: Option<Box<RawValue>>,
    response_format: Option<Box<RawValue>>,
    tools: Option<Box<RawValue>>,
    tool_choice: Option<Box<RawValue>>,

    n: Option<u64>,
    logprobs: Option<bool>,
    logit_bias: Option<Box<RawValue>>,
    functions: Option<Box<RawValue>>,
    audio: Option<Box<RawValue>>,
    web_search_options: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct StreamOptions {
    include_usage: Option<bool>,
}

#[derive(Deserialize)]
struct Tool {
    function: Function,
}

#[derive(Deserialize)]
struct Function {
    name: String,
    description: Option<String>,
    parameters: Option<Map<String, Value>>,
}

/// How the client wants its answer.
pub struct Delivery {
    pub model: String,
    pub is_stream: bool,
    pub includes_usage: bool,
    /// The answer is JSON, so what the model says before the agent's calls must stay out of it.
    pub is_structured: bool,
    pub tool_names: Vec<String>,
    pub has_idempotency_key: bool,
}

pub fn read(
    settings: &Settings,
    caller: &Caller,
    headers: &HeaderMap,
    json: &[u8],
) -> Result<(Completion, Delivery), ApiError> {
    let mut body: Body = parse(
        "the request",
        json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(json),
    )?;
    body.refuse_unsupported()?;
    let (instructions, said) = messages::read(std::mem::take(&mut body.messages.0))?;
    let fields = [
        &body.stop,
        &body.response_format,
        &body.tools,
        &body.tool_choice,
    ];
    if instructions.len()
        + fields
            .into_iter()
            .flatten()
            .map(|it| it.get().len())
            .sum::<usize>()
        > MAX_SETTINGS_BYTES
    {
        let problem = format!(
            "system messages, tools and response_format may have {} MiB together",
            MAX_SETTINGS_BYTES >> 20
        );
        return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, problem));
    }
    let tools = body.tools()?;
    let generation = body.generation(&tools)?;

    let header = |name| {
        let text = headers
            .get(name)
            .map(|it| String::from_utf8_lossy(it.as_bytes()));
        checked_name(name, text.as_deref())
    };
    let model =
        checked_name("model", body.model.as_deref())?.unwrap_or_else(|| DEFAULT_MODEL.to_owned());
    let agent = header("x-openclaw-agent-id")?.or(agent_in(&model)?);
    let key = |spelling: &str| settings.session_key_for(caller, spelling, agent.as_deref());
    let destination = match (
        header("x-openclaw-session-key")?,
        checked_name("user", body.user.as_deref())?,
    ) {
        (Some(named), _) => Destination::Named(key(&named)?),
        (None, Some(user)) => Destination::Preferred(key(&format!("openai-user:{user}"))?),
        (None, None) => Destination::OneOff,
    };
    let agent = match &destination {
        Destination::Named(key)
            if RESERVED_PREFIXES
                .iter()
                .any(|it| key.name().starts_with(it)) =>
        {
            return Err(ApiError::invalid(
                "x-openclaw-session-key cannot name a subagent:, cron: or acp: session",
            ));
        }
        Destination::Named(key) => settings.agent_for(caller, key.agent_id())?,
        _ => settings.agent_for(caller, agent.as_deref())?,
    };
    let idempotency_key = header("idempotency-key")?;
    let delivery = Delivery {
        model,
        is_stream: body.stream == Some(true),
        includes_usage: body
            .stream_options
            .as_ref()
            .is_some_and(|it| it.include_usage == Some(true)),
        is_structured: generation.format != ReplyFormat::Text,
        tool_names: tools.iter().map(|it| it.name.clone()).collect(),
        has_idempotency_key: idempotency_key.is_some(),
    };
    let completion = Completion {
        agent_id: agent.id.clone(),
        destination,
        conversation: Conversation::new(said),
        settings: ClientSettings {
            instructions,
            tools,
            generation,
            model: header("x-openclaw-model")?,
            ..ClientSettings::default()
        },
        thinking: body.thinking()?,
        idempotency_key,
    };
    Ok((completion, delivery))
}

/// A blank one counts as absent.
fn checked_name(field: &str, text: Option<&str>) -> Result<Option<String>, ApiError> {
    match text.map(str::trim).filter(|it| !it.is_empty()) {
        Some(text) if text.len() > MAX_NAME_BYTES || text.contains(char::is_control) => {
            Err(ApiError::invalid(format!(
                "{field} may have {MAX_NAME_BYTES} bytes, and no control characters"
            )))
        }
        text => Ok(text.map(str::to_owned)),
    }
}

fn field(name: &str, json: Option<&RawValue>) -> Result<Value, ApiError> {
    let value = json.map_or(Ok(Value::Null), |json| parse_field(name, json))?;
    // Stored JSON that is nested more deeply than the parser allows could not be read again.
    match depth(&value) > MAX_SCHEMA_DEPTH {
        true => Err(ApiError::invalid(format!(
            "{name} can be nested at most {MAX_SCHEMA_DEPTH} deep"
        ))),
        false => Ok(value),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

impl Body {
    fn refuse_unsupported(&self) -> Result<(), ApiError> {
        let is_set =
            |json: &Option<Box<RawValue>>| json.as_ref().is_some_and(|it| it.get().contains('"'));
        let asked = [
            ("n above 1", self.n.is_some_and(|it| it > 1)),
            ("logprobs", self.logprobs == Some(true)),
            ("logit_bias", is_set(&self.logit_bias)),
            (
                "functions, which tools has replaced,",
                is_set(&self.functions),
            ),
            ("audio", self.audio.is_some()),
            ("web_search_options", self.web_search_options.is_some()),
        ];
        match asked.into_iter().find(|(_, is_asked)| *is_asked) {
            Some((name, _)) => Err(ApiError::invalid(format!("{name} is not supported"))
                .with_code("unsupported_parameter")),
            None => Ok(()),
        }
    }

    fn tools(&self) -> Result<Vec<ClientTool>, ApiError> {
        let sent = field("tools", self.tools.as_deref())?.to_string();
        let sent: Option<Bounded<Tool, 128>> = parse("tools", sent.as_bytes())?;
        let mut tools = Vec::<ClientTool>::new();
        for (index, Tool { function }) in sent.unwrap_or_default().0.into_iter().enumerate() {
            let name = function.name;
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
            let problem = if !(1..=64).contains(&name.len()) || !name.bytes().all(is_plain) {
                "its name must be 1 to 64 letters, digits, _ or -".to_owned()
            } else if CoreTool::ALL.iter().any(|it| it.name() == name) {
                format!("{name} is the name of one of the agent's own tools")
            } else if tools.iter().any(|it| it.name == name) {
                format!("another tool is also named {name}")
            } else {
                tools.push(ClientTool {
                    name,
                    description: function.description.unwrap_or_default(),
                    parameters: function.parameters.map_or_else(
                        || json!({"type": "object", "properties": {}}),
                        Value::Object,
                    ),
                });
                continue;
            };
            return Err(ApiError::invalid(format!("tools[{index}]: {problem}")));
        }
        Ok(tools)
    }

    fn generation(&self, tools: &[ClientTool]) -> Result<Generation, ApiError> {
        let within = |name: &str, value: Option<f64>, least: f64, most: f64| match value {
            Some(value) if !(least..=most).contains(&value) => Err(ApiError::invalid(format!(
                "{name} must be from {least} to {most}"
            ))),
            _ => Ok(value),
        };
        let max_tokens = self.max_completion_tokens.or(self.max_tokens);
        if max_tokens == Some(0) {
            return Err(ApiError::invalid(
                "max_completion_tokens and max_tokens must be at least 1",
            ));
        }
        // Many clients always send the defaults, for which some models have no field.
        Ok(Generation {
            temperature: within("temperature", self.temperature, 0.0, 2.0)?,
            top_p: within("top_p", self.top_p, 0.0, 1.0)?.filter(|it| *it < 1.0),
            frequency_penalty: within("frequency_penalty", self.frequency_penalty, -2.0, 2.0)?
                .filter(|it| *it != 0.0),
            presence_penalty: within("presence_penalty", self.presence_penalty, -2.0, 2.0)?
                .filter(|it| *it != 0.0),
            seed: self.seed,
            stop: match self.stop.as_deref() {
                None => Vec::new(),
                Some(json) if json.get().starts_with('"') => vec![parse_field("stop", json)?],
                Some(json) => parse_field::<Bounded<String, 16>>("stop", json)?.0,
            },
            max_tokens,
            format: self.format()?,
            tool_choice: self.tool_choice(tools)?,
            one_call_at_a_time: self.parallel_tool_calls == Some(false),
        })
    }

    fn format(&self) -> Result<ReplyFormat, ApiError> {
        let format = field("response_format", self.response_format.as_deref())?;
        match format["type"].as_str() {
            None if format.is_null() => Ok(ReplyFormat::Text),
            Some("text") => Ok(ReplyFormat::Text),
            Some("json_object") => Ok(ReplyFormat::Json),
            Some("json_schema") if format["json_schema"]["schema"].is_object() => {
                Ok(ReplyFormat::Schema(format["json_schema"].clone()))
            }
            _ => Err(ApiError::invalid(
                "response_format must have the type text, json_object, or json_schema with json_schema.schema",
            )),
        }
    }

    fn tool_choice(&self, tools: &[ClientTool]) -> Result<ToolChoice, ApiError> {
        let choice = field("tool_choice", self.tool_choice.as_deref())?;
        match (choice.as_str(), choice["function"]["name"].as_str()) {
            _ if choice.is_null() => Ok(ToolChoice::Auto),
            (Some("auto"), _) => Ok(ToolChoice::Auto),
            (Some("none"), _) => Ok(ToolChoice::None),
            (Some("required"), _) if !tools.is_empty() => Ok(ToolChoice::Required),
            (_, Some(name)) if tools.iter().any(|it| it.name == name) => {
                Ok(ToolChoice::Named(name.to_owned()))
            }
            _ => Err(ApiError::invalid(
                "tool_choice must be auto or none or, with tools, required or one of their functions",
            )),
        }
    }

    fn thinking(&self) -> Result<Option<ThinkingLevel>, ApiError> {
        match self.reasoning_effort.as_deref() {
            Some("none") => Ok(Some(ThinkingLevel::Off)),
            effort => parse("reasoning_effort", json!(effort).to_string().as_bytes()),
        }
    }
}
