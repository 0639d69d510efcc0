//! One connection to an MCP server, over stdio or HTTP.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use claw_config::{McpServer, Secret};
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{
    CallToolRequestParams, ClientCapabilities, ClientConfig, ClientRequest, ErrorCode,
    Implementation, ListToolsRequest, PaginatedRequestParams, PingRequest, ProtocolVersion,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext,
    RunningService,
};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport};
use rmcp::{ClientHandler, RoleClient, ServiceError};
use serde_json::{Map, Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::bearer::{Bearer, BearerClient, Challenge};
use super::{redaction, result, subscription};
use crate::tools::definition::Outcome;
use crate::tools::excerpt::Excerpt;
use crate::tools::group::{self, GroupGuard};
use crate::transcript::headline;

const MAX_PAGES: usize = 100;
/// All of a tenant's sessions on a pod share the connection.
const MAX_CONCURRENT_CALLS: usize = 1024;
const PING_LIMIT: Duration = Duration::from_secs(5);
const STDERR_WAIT: Duration = Duration::from_secs(2);
const MAX_CAUSE_BYTES: usize = 1000;
pub const DEFAULT_RESPONSE_BYTES: usize = 4 << 20;

pub struct Connection {
    service: RunningService<RoleClient, Client>,
    /// `None` over HTTP.
    process: Option<GroupGuard>,
    subscription: Option<AbortOnDropHandle<()>>,
}

#[derive(Default)]
pub struct Listed {
    pub tools: Vec<Value>,
    /// How long the list is valid, if the server says so and does not announce changes.
    pub validity: Option<Duration>,
}

#[derive(Default)]
struct Client {
    tools_changed: Arc<AtomicBool>,
}

impl ClientHandler for Client {
    fn get_info(&self) -> ClientConfig {
        let program = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), program)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.store(true, Relaxed);
    }
}

impl Connection {
    pub async fn open(server: &McpServer, bearer: &Arc<Bearer>) -> Result<Self, String> {
        let either = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: None,
        };
        let mut connection = match Self::open_as(server, bearer, either).await {
            // Some older servers exit on any first message but their handshake.
            Err(_) => Self::open_as(server, bearer, ClientLifecycleMode::Initialize).await,
            opened => opened,
        }?;
        let service = &connection.service;
        if let Some(server) = service.peer_info()
            && let Some(tools) = &server.capabilities.tools
            && !server.protocol_version.has_initialize()
        {
            let changed = service.service().tools_changed.clone();
            let is_promised = tools.list_changed == Some(true);
            connection.subscription =
                subscription::watch(service.peer().clone(), changed, is_promised).await;
        }
        Ok(connection)
    }

    fn new(service: RunningService<RoleClient, Client>, process: Option<GroupGuard>) -> Self {
        Self {
            service,
            process,
            subscription: None,
        }
    }

    async fn open_as(
        server: &McpServer,
        bearer: &Arc<Bearer>,
        mode: ClientLifecycleMode,
    ) -> Result<Self, String> {
        match &server.command {
            Some(program) => Self::over_stdio(server, program, mode).await,
            None => Self::over_http(server, bearer.clone(), mode).await,
        }
    }

    async fn over_stdio(
        server: &McpServer,
        program: &str,
        mode: ClientLifecycleMode,
    ) -> Result<Self, String> {
        let mut command = group::clean_command(program, &server.env);
        command.args(server.args.iter().map(Secret::expose));
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(Stdio::piped());
        if let Some(folder) = &server.cwd {
            command.current_dir(folder);
        }
        let (mut child, guard) = group::spawn(command, Stdio::null(), None)
            .map_err(|error| format!("cannot start {program}: {error}"))?;
        let (output, input) = child.stdout.take().zip(child.stdin.take()).expect("piped");
        let pipes = AsyncRwTransport::new_client(output, input)
            .with_max_line_length(response_bytes(server));
        let stderr = tokio::spawn(drain(child.stderr.take().expect("piped")));
        match Client::default().serve_with_lifecycle(pipes, mode).await {
            Ok(service) => Ok(Self::new(service, Some(guard))),
            Err(error) => {
                drop(guard);
                let output = timeout(STDERR_WAIT, stderr).await.ok().and_then(Result::ok);
                Err(format!("{error}; it wrote: {}", output.unwrap_or_default()))
            }
        }
    }

    async fn over_http(
        server: &McpServer,
        bearer: Arc<Bearer>,
        mode: ClientLifecycleMode,
    ) -> Result<Self, String> {
        let url = server.url.as_ref().map_or("", Secret::expose);
        let headers = server.headers.iter().map(|(name, value)| {
            let value = HeaderValue::from_str(value.expose().trim()).ok();
            let header = HeaderName::try_from(name).ok().zip(value);
            header.ok_or_else(|| format!("the header {name:?} is not valid"))
        });
        let config = StreamableHttpClientTransportConfig::with_uri(url)
            .custom_headers(headers.collect::<Result<_, _>>()?)
            .max_concurrent_requests(MAX_CONCURRENT_CALLS)
            .max_sse_event_size(response_bytes(server))
            .max_json_response_size(response_bytes(server))
            // Otherwise rmcp would send a call again, and it might take effect twice.
            .reinit_on_expired_session(false);
        // A redirect would send the headers to another host. So would a proxy, for a local server.
        let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if url.parse().is_ok_and(|url| claw_config::is_loopback(&url)) {
            http = http.no_proxy();
        }
        let http = http.build().map_err(|error| error.to_string())?;
        let transport =
            StreamableHttpClientTransport::with_client(BearerClient { http, bearer }, config);
        let serving = Client::default().serve_with_lifecycle(transport, mode);
        match serving.await {
            Ok(service) => Ok(Self::new(service, None)),
            Err(ClientInitializeError::TransportError { error, .. }) => Err(cause_of(&error)),
            Err(error) => Err(error.to_string()),
        }
    }

    /// A restarted HTTP server has lost its sessions. A ping detects that before a call fails,
    /// because a call must not be sent twice.
    pub async fn is_alive(&self) -> bool {
        if self.service.is_transport_closed() {
            return false;
        }
        let peer = self.service.peer_info();
        let has_handshake = peer.is_some_and(|peer| peer.protocol_version.has_initialize());
        if self.process.is_some() || !has_handshake {
            return true;
        }
        let ping = ClientRequest::PingRequest(PingRequest::default());
        match timeout(PING_LIMIT, self.service.send_request(ping)).await {
            Ok(Ok(_)) => true,
            Ok(Err(ServiceError::McpError(error))) => error.code == ErrorCode::METHOD_NOT_FOUND,
            _ => false,
        }
    }

    /// Whether the server has announced other tools since they were last listed.
    pub fn has_changed(&self) -> bool {
        self.service.service().tools_changed.load(Relaxed)
    }

    /// rmcp's own listing is not used, because it fails over one bad tool and may be cached.
    pub async fn list(&self) -> Result<Listed, String> {
        self.service.service().tools_changed.store(false, Relaxed);
        let mut listed = Listed::default();
        let peer = self.service.peer_info();
        if peer.is_some_and(|peer| peer.capabilities.tools.is_none()) {
            return Ok(listed);
        }
        let mut cursor = None;
        for _ in 0..MAX_PAGES {
            let params = PaginatedRequestParams::default().with_cursor(cursor);
            let request = ClientRequest::ListToolsRequest(ListToolsRequest::with_param(params));
            let answer = self.service.send_request(request).await;
            let mut page = json!(answer.map_err(|error| explain(&error))?);
            let tools = page.get_mut("tools").and_then(Value::as_array_mut);
            let tools = tools.ok_or("its list of tools cannot be read")?;
            listed.tools.append(tools);
            if self.subscription.is_none() && listed.validity.is_none() {
                listed.validity = page["ttlMs"].as_u64().map(Duration::from_millis);
            }
            let next = page["nextCursor"].as_str().filter(|it| !it.is_empty());
            cursor = next.map(str::to_owned);
            if cursor.is_none() {
                break;
            }
        }
        Ok(listed)
    }

    /// Dropping the future makes rmcp cancel the call on the server.
    pub async fn call(
        self: Arc<Self>,
        name: &str,
        arguments: Map<String, Value>,
    ) -> (Outcome, Option<Challenge>) {
        let params = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments);
        let error = match self.service.call_tool(params).await {
            Ok(result) => return (result::as_text(result), None),
            Err(error) => error,
        };
        let challenge = match &error {
            ServiceError::TransportSend(error) => {
                error.error.downcast_ref().and_then(Challenge::of)
            }
            _ => None,
        };
        let why = explain(&error);
        (
            Err(format!(
                "The call failed, and may or may not have taken effect: {why}"
            )),
            challenge,
        )
    }
}

/// The most that one message from the server may have.
pub fn response_bytes(server: &McpServer) -> usize {
    server
        .max_response_bytes
        .map_or(DEFAULT_RESPONSE_BYTES, |it| it as usize)
}

/// Reads stderr to its end, because a server would block once the pipe is full.
async fn drain(mut stderr: ChildStderr) -> String {
    let mut output = Excerpt::new(MAX_CAUSE_BYTES);
    let mut bytes = vec![0; 4096];
    while let Ok(count @ 1..) = stderr.read(&mut bytes).await {
        output.push(&String::from_utf8_lossy(&bytes[..count]));
    }
    output.finish()
}

fn explain(error: &ServiceError) -> String {
    match error {
        ServiceError::McpError(error) => error.message.to_string(),
        ServiceError::TransportSend(error) => cause_of(error),
        error => error.to_string(),
    }
}

/// reqwest's own message holds the URL, which may hold a key.
fn cause_of(error: &DynamicTransportError) -> String {
    let Some(StreamableHttpError::<reqwest::Error>::Client(error)) = error.error.downcast_ref()
    else {
        return error.error.to_string();
    };
    let causes = std::iter::successors(std::error::Error::source(error), |cause| cause.source());
    let cause = causes.last().map(ToString::to_string);
    cause.unwrap_or_else(|| "the HTTP request failed".to_owned())
}

/// One line for the log, without the secrets that a server may have repeated.
pub fn redact(server: &McpServer, text: String) -> String {
    let secrets = server.env.values().chain(server.headers.values());
    let secrets = secrets.chain(&server.args).chain(&server.url);
    let words = secrets.flat_map(|secret| secret.expose().split([' ', '=', '&']));
    headline(&redaction::without(words, text), MAX_CAUSE_BYTES)
}
