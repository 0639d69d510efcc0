//! `POST /v1/chat/completions`, up to the start of its run.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use tokio::sync::oneshot;

use super::access::Admitted;
use super::body::{self, ROOM_WAIT};
use super::errors::ApiError;
use super::exchange::Exchange;
use super::live_text::LiveText;
use super::request;
use crate::api::budgets::SMALL_BYTES;
use crate::api::state::{AppState, Started};
use crate::api::web::logged_in::LoggedIn;
use crate::domain::Error;
use crate::events::Follower;
use crate::metrics::METRICS;
use crate::shares::compute;

pub async fn create(
    State(state): State<AppState>,
    Admitted(user): Admitted,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let (respond, response) = oneshot::channel();
    let requests = state
        .get()
        .expect("a request is admitted only once the pod has started")
        .completions
        .clone();
    requests.tasks.spawn(async move {
        let Some(started) = state.get() else { return };
        match start(started, user, headers, body).await {
            Ok(exchange) => exchange.serve(respond).await,
            Err(refusal) => {
                METRICS.completions.with_label_values(&["refused"]).inc();
                let _ = respond.send(refusal.into_response());
            }
        }
    });
    let fault = |_| {
        ApiError::from(Error::Failed(
            "the request failed on a fault in the gateway".to_owned(),
        ))
    };
    response.await.map_err(fault).into_response()
}

async fn start(
    started: &Started,
    user: LoggedIn,
    headers: HeaderMap,
    body: Body,
) -> Result<Exchange, ApiError> {
    let (LoggedIn(service, caller, _), budgets) = (&user, &started.sockets.budgets);
    let outgoing = budgets.outgoing.of(&caller.tenant);
    drop(
        outgoing
            .wait_for_room(ROOM_WAIT)
            .await
            .map_err(Error::from)?,
    );
    let (json, _reserved) = body::read(budgets, &caller.tenant, body).await?;
    let (bytes, settings, reader) = (json.len(), service.settings.current(), caller.clone());
    let _copies = budgets.admit_copies(bytes).await;
    let read = move || request::read(&settings, &reader, &headers, &json);
    let (completion, delivery) = match bytes > SMALL_BYTES {
        true => compute((), read).await??,
        false => read()?,
    };
    let run_id = completion.run_id(caller);
    let live = Arc::new(LiveText::new(&run_id));
    let follower =
        (delivery.is_stream && !delivery.is_structured).then(|| live.clone() as Arc<dyn Follower>);
    let joined = service
        .join_conversation(caller, completion, &run_id, follower)
        .await?;
    Ok(Exchange {
        user,
        delivery,
        joined,
        live,
        outgoing,
        closing: started.completions.closing.clone(),
    })
}
