//! The routes under `/auth`. None takes an address to go to: a sign-in ends at the chat page, or
//! at a port of the browser's own machine.

use std::num::NonZeroU16;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::json;
use url::form_urlencoded::Serializer;

use super::logged_in::bearer;
use super::notice::notice;
use super::refusal::Refusal;
use crate::api::AppState;
use crate::api::listener::TcpClient;
use crate::auth::{
    self, CALLBACK_PATH, Challenge, Offer, OidcClient, RandomSecret, SIGN_IN_PATH, SIGN_OUT_PATH,
    SecretKind, Source, TERMINAL_PATH,
};
use crate::domain::Error;
use crate::service::Service;
use crate::settings::Settings;
use crate::transcript::headline;

const NO_STORE: [(header::HeaderName, &str); 1] = [(header::CACHE_CONTROL, "no-store")];

pub fn routes() -> Router<AppState> {
    Router::new()
        .route(SIGN_IN_PATH, get(begin))
        .route(CALLBACK_PATH, get(callback))
        .route(TERMINAL_PATH, post(finish_for_terminal))
        .route(SIGN_OUT_PATH, post(sign_out))
}

/// A request to a gateway at which users can sign in.
struct Visit {
    service: Arc<Service>,
    settings: Arc<Settings>,
    source: Source,
}

impl FromRequestParts<AppState> for Visit {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, state: &AppState) -> Result<Self, Response> {
        let (Some(started), Some(client)) = (state.get(), request.extensions.get::<TcpClient>())
        else {
            return Err(
                Refusal::from(Error::Unavailable("the pod is starting".to_owned())).into_response(),
            );
        };
        let (service, settings) = (started.service.clone(), started.service.settings.current());
        if settings.credentials.oidc_client.is_none() {
            return Err((
                StatusCode::NOT_FOUND,
                "gateway.auth.oidc.clientId is not set\n",
            )
                .into_response());
        }
        let source = settings.credentials.source(client.peer, &request.headers);
        Ok(Self {
            service,
            settings,
            source,
        })
    }
}

impl Visit {
    fn client(&self) -> &OidcClient {
        let client = self.settings.credentials.oidc_client.as_ref();
        client.expect("the request was refused without one")
    }

    fn failure(&self, status: StatusCode, why: &str) -> Response {
        let again = self.client().url_of(SIGN_IN_PATH);
        notice(status, "You are not signed in", why, ("Try again", &again))
    }

    fn refusal(&self, error: auth::Error) -> Response {
        let Refusal(status, error) = error.into();
        let why = error.message.trim_start_matches("unauthorized: ");
        self.failure(status, &format!("The sign-in failed: {why}."))
    }
}

/// A terminal gives both, and keeps its verifier.
#[derive(Deserialize)]
struct BeginQuery {
    port: Option<NonZeroU16>,
    challenge: Option<String>,
}

async fn begin(visit: Visit, headers: HeaderMap, Query(query): Query<BeginQuery>) -> Response {
    let client = visit.client();
    let (challenge, state, cookies) =
        match (query.port, query.challenge.as_deref().map(Challenge::parse)) {
            (None, None) => {
                let verifier = RandomSecret::generate(SecretKind::Verifier);
                let challenge = Challenge::of(&verifier);
                let state = challenge.state();
                (
                    challenge,
                    state,
                    client.cookies.begin_attempt(&headers, &verifier),
                )
            }
            (Some(port), Some(Some(challenge))) => {
                let state = format!("{}.{port}", challenge.state());
                (challenge, state, Vec::new())
            }
            _ => {
                return visit.failure(
                    StatusCode::BAD_REQUEST,
                    "The link is incomplete. Copy all of it from the terminal.",
                );
            }
        };
    match client.authorization_url(&challenge, &state).await {
        Ok(url) => redirect(url.as_str(), cookies),
        Err(error) => visit.refusal(error),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CallbackQuery {
    state: String,
    code: Option<String>,
    error: String,
    error_description: String,
}

async fn callback(
    visit: Visit,
    headers: HeaderMap,
    Query(query): Query<CallbackQuery>,
) -> Response {
    if let Some((state, port)) = query.state.split_once('.')
        && let Ok(port) = port.parse()
    {
        return hand_to_terminal(port, state, query.code.as_deref());
    }
    let (client, service) = (visit.client(), &visit.service);
    let Some(verifier) = client.cookies.verifier(&headers, &query.state) else {
        let why = "This sign-in was not begun in this browser, or has taken too long.";
        return visit.failure(StatusCode::BAD_REQUEST, why);
    };
    let Some(code) = &query.code else {
        let why = headline(&format!("{} {}", query.error, query.error_description), 300);
        return visit.refusal(auth::Error::RefusedByProvider(why));
    };
    let signed_in = match service.sign_in(&visit.source, code, &verifier).await {
        Ok(signed_in) => signed_in,
        Err(error) => return visit.refusal(error),
    };
    if let Some(replaced) = client.cookies.sign_in(&headers) {
        // If this fails, the old sign-in expires unused: its cookie is gone.
        let _ = service.sign_out(&visit.source, &replaced).await;
    }
    let cookies = vec![
        client.cookies.end_attempt(&verifier),
        client
            .cookies
            .set_sign_in(&signed_in.secret, signed_in.lifetime_ms),
    ];
    redirect(&client.url_of("/"), cookies)
}

/// The code goes to the browser's own machine, so whoever sent a link from another gets nothing.
/// The user is asked first, because others may have accounts on this one.
fn hand_to_terminal(port: NonZeroU16, state: &str, code: Option<&str>) -> Response {
    let Some(code) = code else {
        let why = "The identity provider refused the sign-in.";
        return notice(
            StatusCode::UNAUTHORIZED,
            "The terminal is not signed in",
            why,
            ("Open the chat page", "/"),
        );
    };
    let query = Serializer::new(String::new())
        .extend_pairs([("state", state), ("code", code)])
        .finish();
    notice(
        StatusCode::OK,
        "Sign in your terminal?",
        "Go on only if you have just run claw-gateway on this computer. If somebody sent you this link, close the tab.",
        (
            "Sign in the terminal",
            &format!("http://127.0.0.1:{port}/?{query}"),
        ),
    )
}

#[derive(Deserialize)]
struct TerminalQuery {
    code: String,
}

/// The verifier comes as the bearer token, which no proxy logs.
async fn finish_for_terminal(
    visit: Visit,
    headers: HeaderMap,
    Query(query): Query<TerminalQuery>,
) -> Result<Response, Refusal> {
    let verifier = bearer(&headers).and_then(|it| RandomSecret::parse(SecretKind::Verifier, it));
    let verifier = verifier.ok_or(auth::Error::SignedOut)?;
    let signed_in = visit
        .service
        .sign_in(&visit.source, &query.code, &verifier)
        .await?;
    let body = json!({"token": signed_in.secret.expose(), "name": signed_in.name});
    Ok((NO_STORE, Json(body)).into_response())
}

async fn sign_out(visit: Visit, headers: HeaderMap) -> Result<Response, Refusal> {
    let offer = Offer {
        token: bearer(&headers),
        ..Offer::default()
    };
    let secret = visit
        .source
        .stored_secret(&offer)
        .filter(|it| it.kind == SecretKind::SignIn);
    let secret = secret.ok_or(auth::Error::SignedOut)?;
    visit.service.sign_out(&visit.source, &secret).await?;
    let removal = [(header::SET_COOKIE, visit.client().cookies.remove_sign_in())];
    Ok((StatusCode::NO_CONTENT, removal).into_response())
}

fn redirect(url: &str, cookies: Vec<String>) -> Response {
    let cookies = AppendHeaders(cookies.into_iter().map(|it| (header::SET_COOKIE, it)));
    (NO_STORE, cookies, Redirect::to(url)).into_response()
}
