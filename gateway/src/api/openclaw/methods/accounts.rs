//! The caller's own accounts at MCP servers.

use super::declaration::{Call, Id, Payload, Text};
use crate::domain::Result;
use crate::tools::accounts::Callback;

params! {
    struct ListParams {}

    struct ServerParams {
        server: Id,
    }

    struct CompleteParams {
        state: Id,
        code: Option<Text<1, 8192>>,
        iss: Option<Text<1, 2048>>,
        proof: Option<Id>,
    }
}

pub async fn list(call: Call<'_>, _: ListParams) -> Result<impl Payload> {
    let listed = call.service.accounts(call.caller, call.settings).await?;
    let accounts = Vec::from_iter(listed.into_iter().map(|it| {
        object! { server: it.server, state: it.state, ?connected_at: it.connected_at }
    }));
    Ok(object! { accounts })
}

pub async fn connect(call: Call<'_>, params: ServerParams) -> Result<impl Payload> {
    let begun = call
        .service
        .connect_account(call.caller, call.settings, &params.server)
        .await?;
    Ok(object! { url: begun.url, proof: begun.proof })
}

pub async fn complete(call: Call<'_>, params: CompleteParams) -> Result<impl Payload> {
    let callback = Callback {
        state: params.state.into(),
        code: params.code.map(String::from),
        issuer: params.iss.map(String::from),
        proof: params.proof.map(String::from),
    };
    let server = call
        .service
        .complete_account(call.caller, call.settings, callback)
        .await?;
    Ok(object! { server })
}

pub async fn disconnect(call: Call<'_>, params: ServerParams) -> Result<impl Payload> {
    let disconnected = call
        .service
        .disconnect_account(call.caller, call.settings, &params.server)
        .await?;
    Ok(object! { disconnected })
}
