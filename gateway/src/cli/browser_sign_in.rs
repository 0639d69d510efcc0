//! Signing in through the browser, which brings the provider's code to a port of this machine.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use axum::Router;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::routing::get;
use claw_config::is_loopback;
use serde::Deserialize;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::auth::{
    Challenge, RandomSecret, SIGN_IN_PATH, SIGN_OUT_PATH, SecretKind, TERMINAL_PATH,
};
use crate::transcript::printable;

const USER_WAIT: Duration = Duration::from_secs(600);
const REQUEST_LIMIT: Duration = Duration::from_secs(60);
const LAST_PAGE_WAIT: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Delivery {
    state: String,
    code: String,
}

/// Returns the sign-in's secret. `offered` is where the gateway at `gateway` says that users sign in.
pub async fn sign_in(gateway: &Url, offered: &str) -> anyhow::Result<String> {
    let mut link = http_url(gateway, SIGN_IN_PATH)?;
    // Otherwise one gateway could have its user sign in at another, and be sent the secret.
    ensure!(
        link.as_str() == offered,
        "to sign in, use the gateway's public address as --url: {}",
        printable(offered.trim_end_matches(SIGN_IN_PATH))
    );
    let verifier = RandomSecret::generate(SecretKind::Verifier);
    let challenge = Challenge::of(&verifier);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    link.query_pairs_mut()
        .append_pair("port", &listener.local_addr()?.port().to_string())
        .append_pair("challenge", challenge.as_str());

    let (deliver, mut delivered) = mpsc::channel(1);
    let state = challenge.state();
    let receive = async move |Query(delivery): Query<Delivery>| match delivery.state == state
        && deliver.try_send(delivery.code).is_ok()
    {
        true => (
            StatusCode::OK,
            "You can close this tab, and go back to the terminal.\n",
        ),
        false => (
            StatusCode::BAD_REQUEST,
            "This is not the sign-in that the terminal waits for.\n",
        ),
    };
    let done = CancellationToken::new();
    let server = axum::serve(listener, Router::new().route("/", get(receive)));
    let serving = tokio::spawn(
        server
            .with_graceful_shutdown(done.clone().cancelled_owned())
            .into_future(),
    );

    eprintln!("Sign in with the browser on this computer. If none opens, go to:\n\n  {link}\n");
    // The link has been printed for the case that this fails.
    let _ = open::that_detached(link.as_str());
    let code = timeout(USER_WAIT, delivered.recv()).await.ok().flatten();
    done.cancel();
    let _ = timeout(LAST_PAGE_WAIT, serving).await;

    let mut url = http_url(gateway, TERMINAL_PATH)?;
    url.query_pairs_mut().append_pair(
        "code",
        &code.context("nobody signed in within ten minutes")?,
    );
    let answer = post(url, verifier.expose()).await?;
    let secret = answer["token"]
        .as_str()
        .context("the gateway's answer has no token")?;
    eprintln!(
        "Signed in as {}.",
        printable(answer["name"].as_str().unwrap_or_default())
    );
    Ok(secret.to_owned())
}

pub async fn sign_out(gateway: &Url, secret: &str) -> anyhow::Result<()> {
    post(http_url(gateway, SIGN_OUT_PATH)?, secret)
        .await
        .map(drop)
}

fn http_url(gateway: &Url, path: &str) -> anyhow::Result<Url> {
    let origin = gateway
        .origin()
        .ascii_serialization()
        .replacen("ws", "http", 1);
    Ok(Url::parse(&origin)?.join(path)?)
}

async fn post(url: Url, secret: &str) -> anyhow::Result<Value> {
    let mut http = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    if is_loopback(&url) {
        http = http.no_proxy();
    }
    // Some load balancers refuse a POST without a length.
    let request = http
        .build()?
        .post(url)
        .bearer_auth(secret)
        .header("content-length", 0);
    let response = request
        .timeout(REQUEST_LIMIT)
        .send()
        .await
        .map_err(reqwest::Error::without_url);
    let response = response.context("cannot reach the gateway")?;
    let status = response.status();
    let body: Value = response.json().await.unwrap_or_default();
    if !status.is_success() {
        bail!(
            "the gateway answered {status} {}",
            printable(body["error"]["message"].as_str().unwrap_or_default())
        );
    }
    Ok(body)
}
