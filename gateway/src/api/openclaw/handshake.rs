//! From the challenge to a client that is admitted or refused.

use claw_protocol::{ErrorCode, ErrorShape};
use futures_util::SinkExt;

use super::SocketServer;
use super::connect::{Connect, PROTOCOL_MISMATCH};
use super::events::WireEvent;
use super::frames::{self, BadFrame, EventFrame, Request};
use super::hello::hello;
use super::socket::{self, Close, MAX_HANDSHAKE_BYTES, Socket};
use crate::auth::{self, Grant, SIGN_IN_PATH, Source};
use crate::clock;
use crate::domain::{Error, Exhausted};
use crate::shares::Counted;
use crate::transcript::new_id;

pub struct Admitted {
    pub connect: Connect,
    pub grant: Grant,
    /// The response to `connect`, which has not been sent yet.
    pub hello: String,
}

pub async fn run(
    server: &SocketServer,
    socket: &mut Socket,
    source: &Source,
) -> Result<(Counted, Box<Admitted>), Close> {
    let (nonce, ts) = (&new_id(), clock::now_ms());
    let challenge = EventFrame::new(&WireEvent::Challenge { nonce, ts });
    socket.send(challenge.unnumbered().into()).await?;
    let frame = socket::receive(socket).await?.text;
    if frame.len() > MAX_HANDSHAKE_BYTES {
        return Err(Close::TOO_LARGE);
    }
    let (response, close) = match Request::parse(&frame) {
        Err(BadFrame::NotJson) => return Err(Close::NOT_JSON),
        Err(BadFrame::NotRequest(response)) => (response, Close::REFUSED),
        Ok(request) => match admit(server, &request, nonce, source).await {
            Ok(admitted) => return Ok(admitted),
            Err(error) => {
                let close = close_after(&error);
                (frames::response(&request.id, Err(error.into())), close)
            }
        },
    };
    socket.send(response.into()).await?;
    Err(close)
}

fn close_after(error: &ErrorShape) -> Close {
    match &error.details {
        Some(details) if details["code"] == PROTOCOL_MISMATCH => Close::PROTOCOL_MISMATCH,
        _ if error.code == ErrorCode::Unavailable => Close::TRY_LATER,
        _ => Close::REFUSED,
    }
}

/// Where users can sign in, it says so.
fn refusal(server: &SocketServer, error: auth::Error) -> ErrorShape {
    tracing::debug!("refused a connection: {error}");
    let (mut refusal, settings) = (ErrorShape::from(error), server.service.settings.current());
    if let (Some(details), Some(client)) = (&mut refusal.details, &settings.credentials.oidc_client)
    {
        details["signInUrl"] = client.url_of(SIGN_IN_PATH).into();
    }
    refusal
}

async fn admit(
    server: &SocketServer,
    request: &Request,
    nonce: &str,
    source: &Source,
) -> Result<(Counted, Box<Admitted>), ErrorShape> {
    let (service, connect) = (&server.service, Connect::read(request, nonce)?);
    source.check_origin(&service.settings.current().config)?;
    let grant = service.log_in(source, &connect.offer()).await;
    let mut grant = grant.map_err(|error| refusal(server, error))?;
    grant.caller.time_zone = connect.time_zone();
    let counted = service.admit_connection(&grant.caller).map_err(|error| {
        let is_pod_full = matches!(error, Error::Exhausted(Exhausted::Pod(_)));
        let mut refusal = ErrorShape::from(error);
        if is_pod_full {
            refusal.message =
                "this pod has too many connections (gateway.limits.maxConnections)".to_owned();
        }
        refusal
    })?;
    let admitted = Admitted {
        hello: frames::response(&request.id, Ok(hello(server, &grant))),
        connect,
        grant,
    };
    Ok((counted, Box::new(admitted)))
}
