//! Reads a request's body, within the pod's budget for incoming bytes.

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::errors::ApiError;
use crate::api::budgets::{Budgets, SMALL_BYTES};
use crate::domain::{Error, Exhausted, Limit, Tenant};
use crate::shares::{Reserved, count_refusal};
use crate::transcript::headline;

const MAX_BYTES: usize = 20 << 20;
pub const ROOM_WAIT: Duration = Duration::from_secs(30);
const READ_LIMIT: Duration = Duration::from_secs(120);

pub async fn read(
    budgets: &Budgets,
    tenant: &Tenant,
    body: Body,
) -> Result<(Bytes, Option<Reserved>), ApiError> {
    let too_large = || {
        ApiError::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a request may have {} MiB", MAX_BYTES >> 20),
        )
    };
    let declared = body
        .size_hint()
        .exact()
        .map_or(MAX_BYTES, |it| it.try_into().unwrap_or(usize::MAX));
    let (mut pieces, mut bytes, mut reserved) = (body.into_data_stream(), Vec::new(), None);
    let reading = async {
        if declared > MAX_BYTES {
            return Err(too_large());
        }
        while let Some(piece) = pieces.next().await {
            let piece = piece.map_err(|_| ApiError::invalid("the request broke off"))?;
            if bytes.len() + piece.len() > MAX_BYTES {
                return Err(too_large());
            }
            if bytes.len() + piece.len() > SMALL_BYTES && reserved.is_none() {
                let room = timeout(ROOM_WAIT, budgets.reserve_message(tenant, declared)).await;
                let room = room.inspect_err(|_| count_refusal(Limit::IncomingBytes));
                reserved =
                    Some(room.map_err(|_| Error::from(Exhausted::Share(Limit::IncomingBytes)))?);
            }
            bytes.extend_from_slice(&piece);
        }
        Ok(())
    };
    let too_slow = |_| {
        ApiError::new(
            StatusCode::REQUEST_TIMEOUT,
            "the request's body did not arrive in time",
        )
    };
    if let Err(refusal) = timeout(READ_LIMIT, reading).await.map_err(too_slow)? {
        // A client that is cut off while it sends reports a network error, and not the refusal.
        tokio::spawn(timeout(
            ROOM_WAIT,
            pieces
                .take_while(|it| std::future::ready(it.is_ok()))
                .for_each(async |_| ()),
        ));
        return Err(refusal);
    }
    Ok((bytes.into(), reserved))
}

/// `name` says in a refusal which part of the request this is.
pub fn parse<T: DeserializeOwned>(name: &str, json: &[u8]) -> Result<T, ApiError> {
    claw_protocol::from_json(json).map_err(|_| {
        let mut reader = serde_json::Deserializer::from_slice(json);
        let problem = serde_path_to_error::deserialize::<_, T>(&mut reader).err();
        let problem =
            problem.map_or_else(|| "text follows the JSON".to_owned(), |it| it.to_string());
        ApiError::invalid(format!("{name} is not valid: {}", headline(&problem, 300)))
    })
}

pub fn parse_field<T: DeserializeOwned>(name: &str, json: &RawValue) -> Result<T, ApiError> {
    parse(name, json.get().as_bytes())
}
