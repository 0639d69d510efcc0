//! The HTTP client of a connection, which sends its user's newest token.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use futures_util::stream::BoxStream;
use parking_lot::Mutex;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse,
    StreamableHttpResponseLimits,
};
use rmcp_sse::Sse;

use super::accounts::Account;
use super::redaction;

/// A server may repeat a token that it was sent earlier.
const REMEMBERED_GENERATIONS: usize = 4;

type Headers = HashMap<HeaderName, HeaderValue>;
type Answer<T> = Result<T, StreamableHttpError<reqwest::Error>>;
type Events = BoxStream<'static, Result<Sse, SseError>>;

/// A server's refusal of a token. It has done nothing with the request.
pub enum Challenge {
    Token,
    Scopes(String),
}

impl Challenge {
    pub fn of(error: &StreamableHttpError<reqwest::Error>) -> Option<Self> {
        match error {
            StreamableHttpError::AuthRequired(_) => Some(Self::Token),
            StreamableHttpError::UnexpectedServerResponse(text) if text.starts_with("HTTP 401") => {
                Some(Self::Token)
            }
            StreamableHttpError::InsufficientScope(it)
                if it.www_authenticate_header.contains("insufficient_scope") =>
            {
                it.required_scope.clone().map(Self::Scopes)
            }
            _ => None,
        }
    }
}

/// It has no token at a server without accounts.
#[derive(Default)]
pub struct Bearer(Mutex<State>);

#[derive(Default)]
struct State {
    token: Option<String>,
    generation: Option<i64>,
    secrets: VecDeque<Vec<String>>,
    challenge: Option<Challenge>,
}

impl Bearer {
    pub fn update(&self, account: &Account) {
        let mut state = self.0.lock();
        if state.generation < Some(account.row.generation) {
            state.generation = Some(account.row.generation);
            state.token = Some(account.tokens.access());
            state.secrets.push_front(account.tokens.secrets());
            state.secrets.truncate(REMEMBERED_GENERATIONS);
        }
    }

    /// The last refusal of any request, since this was last called.
    pub fn take_challenge(&self) -> Option<Challenge> {
        self.0.lock().challenge.take()
    }

    pub fn redact(&self, text: String) -> String {
        let secrets = self.0.lock().secrets.clone();
        redaction::without(secrets.into_iter().flatten(), text)
    }

    fn token(&self) -> Option<String> {
        self.0.lock().token.clone()
    }
}

#[derive(Clone)]
pub struct BearerClient {
    pub http: reqwest::Client,
    pub bearer: Arc<Bearer>,
}

impl StreamableHttpClient for BearerClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Answer<StreamableHttpPostResponse> {
        self.http
            .post_message(uri, message, session, self.bearer.token(), headers)
            .await
    }

    async fn post_message_with_response_limits(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
        limits: StreamableHttpResponseLimits,
    ) -> Answer<StreamableHttpPostResponse> {
        let answer = self
            .http
            .post_message_with_response_limits(
                uri,
                message,
                session,
                self.bearer.token(),
                headers,
                limits,
            )
            .await;
        if let Some(challenge) = answer.as_ref().err().and_then(Challenge::of) {
            self.bearer.0.lock().challenge = Some(challenge);
        }
        answer
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Answer<()> {
        self.http
            .delete_session(uri, session, self.bearer.token(), headers)
            .await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Answer<Events> {
        self.http
            .get_stream(uri, session, last_event, self.bearer.token(), headers)
            .await
    }

    async fn get_stream_with_max_sse_event_size(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
        limit: usize,
    ) -> Answer<Events> {
        self.http
            .get_stream_with_max_sse_event_size(
                uri,
                session,
                last_event,
                self.bearer.token(),
                headers,
                limit,
            )
            .await
    }
}
