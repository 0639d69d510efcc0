//! One connection to an MCP server, over either transport and in either generation of the protocol.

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

use super::{result, subscription};
use crate::tools::Outcome;
use crate::tools::excerpt::Excerpt;
use crate::tools::group::{self, Lifeline};
use crate::transcript::headline;

const MAX_PAGES: usize = 100;
/// All of a tenant's sessions on a pod share the connection.
const MAX_CONCURRENT_CALLS: usize = 1024;
const PING_LIMIT: Duration = Duration::from_secs(5);
const STDERR_WAIT: Duration = Duration::from_secs(2);
const MAX_CAUSE_BYTES: usize = 1000;
/// Shorter values, such as `1` or `--stdio`, are no secrets.
const MIN_SECRET_BYTES: usize = 8;

pub struct Connection {
    service: RunningService<RoleClient, Client>,
    /// `None` over HTTP.
    process: Option<Lifeline>,
    subscription: Option<AbortOnDropHandle<()>>,
}

pub struct Listed {
    pub tools: Vec<Value>,
    /// How long the list holds, where the server says so and announces no changes.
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
    pub async fn open(server: &McpServer) -> Result<Self, String> {
        let either = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: None,
        };
        let mut connection = match Self::open_as(server, either).await {
            // Some older servers exit on any first message but their handshake.
            Err(_) => Self::open_as(server, ClientLifecycleMode::Initialize).await,
            opened => opened,
        }?;
        let service = &connection.service;
        if let Some(server) = service.peer_info()
            && let Some(tools) = &server.capabilities.tools
            && !server.protocol_version.has_initialize()
        {
            let (changed, is_promised) = (
                service.service().tools_changed.clone(),
                tools.list_changed == Some(true),
            );
            connection.subscription =
                subscription::watch(service.peer().clone(), changed, is_promised).await;
        }
        Ok(connection)
    }

    async fn open_as(server: &McpServer, mode: ClientLifecycleMode) -> Result<Self, String> {
        match (&server.command, &server.url) {
            (Some(program), _) => Self::over_stdio(server, program, mode).await,
            (None, url) => {
                let url = url.as_ref().map_or("", Secret::expose);
                Self::over_http(server, url, mode).await
            }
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
        let (mut child, lifeline) = group::spawn(command, Stdio::null())
            .map_err(|error| format!("cannot start {program}: {error}"))?;
        let pipes = child.stdout.take().zip(child.stdin.take()).expect("piped");
        let stderr = tokio::spawn(drain(child.stderr.take().expect("piped")));
        match Client::default().serve_with_lifecycle(pipes, mode).await {
            Ok(service) => Ok(Self {
                service,
                process: Some(lifeline),
                subscription: None,
            }),
            Err(error) => {
                drop(lifeline);
                let said = timeout(STDERR_WAIT, stderr).await.ok().and_then(Result::ok);
                Err(format!("{error}; it wrote: {}", said.unwrap_or_default()))
            }
        }
    }

    async fn over_http(
        server: &McpServer,
        url: &str,
        mode: ClientLifecycleMode,
    ) -> Result<Self, String> {
        let headers = server.headers.iter().map(|(name, value)| {
            let value = HeaderValue::from_str(value.expose().trim()).ok();
            let header = HeaderName::try_from(name).ok().zip(value);
            header.ok_or_else(|| format!("the header {name:?} is not valid"))
        });
        let config = StreamableHttpClientTransportConfig::with_uri(url)
            .custom_headers(headers.collect::<Result<_, _>>()?)
            .max_concurrent_requests(MAX_CONCURRENT_CALLS)
            // It would send a call again.
            .reinit_on_expired_session(false);
        // A redirect would take the headers to another host, and so would a proxy for a sidecar.
        let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        if url.parse().is_ok_and(|url| claw_config::is_loopback(&url)) {
            http = http.no_proxy();
        }
        let http = http.build().map_err(|error| error.to_string())?;
        let transport = StreamableHttpClientTransport::with_client(http, config);
        match Client::default()
            .serve_with_lifecycle(transport, mode)
            .await
        {
            Ok(service) => Ok(Self {
                service,
                process: None,
                subscription: None,
            }),
            Err(ClientInitializeError::TransportError { error, .. }) => Err(cause_of(&error)),
            Err(error) => Err(error.to_string()),
        }
    }

    /// A server that has restarted has forgotten its sessions. A ping finds that out, so that no
    /// call has to, and then be sent again.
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

    /// rmcp's own listing would fail as a whole over one malformed tool, and may answer from a cache.
    pub async fn list(&self) -> Result<Listed, String> {
        self.service.service().tools_changed.store(false, Relaxed);
        let mut listed = Listed {
            tools: Vec::new(),
            validity: None,
        };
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
            listed
                .tools
                .append(tools.ok_or("its list of tools cannot be read")?);
            let validity = page["ttlMs"]
                .as_u64()
                .filter(|_| self.subscription.is_none());
            listed.validity = listed.validity.or(validity.map(Duration::from_millis));
            cursor = page["nextCursor"]
                .as_str()
                .filter(|it| !it.is_empty())
                .map(str::to_owned);
            if cursor.is_none() {
                break;
            }
        }
        Ok(listed)
    }

    /// When this is dropped, rmcp cancels the call in the way of the transport and generation.
    pub async fn call(self: Arc<Self>, name: &str, arguments: Map<String, Value>) -> Outcome {
        let params = CallToolRequestParams::new(name.to_owned()).with_arguments(arguments);
        match self.service.call_tool(params).await {
            Ok(result) => result::as_text(result),
            Err(error) => Err(format!(
                "The call failed, and may or may not have taken effect: {}",
                explain(&error)
            )),
        }
    }
}

/// A server whose error stream nobody reads would block on it.
async fn drain(mut stderr: ChildStderr) -> String {
    let mut said = Excerpt::new(MAX_CAUSE_BYTES);
    let mut bytes = vec![0; 4096];
    while let Ok(count @ 1..) = stderr.read(&mut bytes).await {
        said.push(&String::from_utf8_lossy(&bytes[..count]));
    }
    said.finish()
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
pub fn redact(server: &McpServer, mut text: String) -> String {
    let secrets = server.env.values().chain(server.headers.values());
    let secrets = secrets.chain(&server.args).chain(&server.url);
    for word in secrets.flat_map(|secret| secret.expose().split([' ', '=', '&'])) {
        if word.len() >= MIN_SECRET_BYTES {
            text = text.replace(word, "[redacted]");
        }
    }
    headline(&text, MAX_CAUSE_BYTES)
}
