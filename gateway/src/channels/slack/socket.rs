//! Events and clicks in Socket Mode.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use claw_config::Secret;
use futures_util::stream::FuturesUnordered;
use futures_util::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, sleep, timeout};
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async_with_config};

use super::Slack;
use super::api::text;
use super::envelope::{MAX_PAYLOAD_BYTES, accept};
use super::metrics::METRICS;
use crate::metrics::InternalError;

/// Slack allows 10 connections, and a pod has two while it replaces one.
const CONNECTED_PODS: usize = 4;
const CONNECT_LIMIT: Duration = Duration::from_secs(15);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const PING_AFTER: Duration = Duration::from_secs(20);
const DEAD_AFTER: Duration = Duration::from_secs(30);
const MAX_UNANSWERED: usize = 64;

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

pub async fn keep_connected(slack: &Arc<Slack>, app_token: &Secret) {
    let (mut connections, mut pause) = (JoinSet::new(), SHORTEST_PAUSE);
    loop {
        while connections.try_join_next().is_some() {}
        if !should_connect(slack) {
            sleep(SHORTEST_PAUSE).await;
            continue;
        }
        let began = Instant::now();
        match connect(slack, app_token).await {
            Ok(socket) => {
                let (replace, needs_replacing) = oneshot::channel();
                connections.spawn(serve(slack.clone(), socket, replace));
                let _ = needs_replacing.await;
            }
            Err(cause) => {
                InternalError::Slack.report(format_args!("cannot connect to Slack: {cause:#}"))
            }
        }
        if began.elapsed() > LONGEST_PAUSE {
            pause = SHORTEST_PAUSE;
        } else {
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}

fn should_connect(slack: &Slack) -> bool {
    let pods = &slack.service.membership;
    pods.rank_of(pods.id())
        .is_some_and(|rank| rank < CONNECTED_PODS)
}

async fn connect(slack: &Slack, app_token: &Secret) -> anyhow::Result<Socket> {
    slack.bot().await?;
    let opened = slack
        .api
        .call_with(app_token, "apps.connections.open", json!({}))
        .await?;
    let url = slack
        .api
        .own_url(text(&opened["url"]))
        .context("the socket's address is not Slack's")?;
    let config = WebSocketConfig::default().max_message_size(Some(MAX_PAYLOAD_BYTES));
    let connecting = timeout(
        CONNECT_LIMIT,
        connect_async_with_config(url.as_str(), Some(config), true),
    );
    // The address is a credential.
    let without_url =
        |error: &dyn ToString| anyhow!(error.to_string().replace(url.as_str(), "the socket"));
    Ok(connecting.await?.map_err(|error| without_url(&error))?.0)
}

/// Drops `replace` when Slack announces the connection's end, and serves it until then.
async fn serve(slack: Arc<Slack>, mut socket: Socket, replace: oneshot::Sender<()>) {
    METRICS.sockets.inc();
    let _counted = scopeguard::guard((), |()| METRICS.sockets.dec());
    let (mut replace, mut unanswered) = (Some(replace), FuturesUnordered::new());
    let (mut heard_at, mut checks) = (Instant::now(), interval(SHORTEST_PAUSE));
    loop {
        let outgoing = tokio::select! {
            frame = socket.next(), if unanswered.len() < MAX_UNANSWERED => {
                let Some(Ok(frame)) = frame else { return };
                heard_at = Instant::now();
                let Message::Text(json) = frame else { continue };
                let envelope: Value = serde_json::from_str(&json).unwrap_or_default();
                if envelope["type"] == "disconnect" {
                    drop(replace.take());
                } else if envelope["envelope_id"].is_string() {
                    unanswered.push(answer(&slack, envelope));
                }
                None
            }
            Some(answer) = unanswered.next() => answer,
            _ = checks.tick() => {
                if heard_at.elapsed() > DEAD_AFTER || (unanswered.is_empty() && !should_connect(&slack)) {
                    break;
                }
                (heard_at.elapsed() > PING_AFTER).then(|| Message::Ping(Default::default()))
            }
        };
        if let Some(message) = outgoing
            && !matches!(timeout(DEAD_AFTER, socket.send(message)).await, Ok(Ok(())))
        {
            return;
        }
    }
    let _ = timeout(SHORTEST_PAUSE, socket.close(None)).await;
}

async fn answer(slack: &Arc<Slack>, mut envelope: Value) -> Option<Message> {
    let is_accepted = accept(slack, envelope["payload"].take()).await;
    is_accepted.then(|| Message::text(json!({"envelope_id": envelope["envelope_id"]}).to_string()))
}
