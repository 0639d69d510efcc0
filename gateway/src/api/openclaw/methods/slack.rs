//! The Slack accounts that a user has linked.

use super::declaration::{Call, Payload, Text};
use crate::domain::Result;

params! {
    struct ListParams {}

    struct CodeParams {
        code: Text<1, 100>,
    }

    struct RemoveParams {
        account: Text<1, 100>,
    }
}

pub async fn list(call: Call<'_>, _: ListParams) -> Result<impl Payload> {
    let accounts = call.service.slack_accounts(call.caller).await?;
    Ok(object! {
        enabled: call.settings.config.channels.slack().is_some(),
        links: Vec::from_iter(accounts.into_iter().map(|it| object! { account: it.id, name: it.name })),
    })
}

pub async fn preview(call: Call<'_>, params: CodeParams) -> Result<impl Payload> {
    let offered = call
        .service
        .slack_link_offer(call.caller, &params.code)
        .await?;
    Ok(object! { account: offered.id, name: offered.name })
}

pub async fn confirm(call: Call<'_>, params: CodeParams) -> Result<impl Payload> {
    let linked = call
        .service
        .link_slack_account(call.caller, &params.code)
        .await?;
    Ok(object! { account: linked.id, name: linked.name })
}

pub async fn remove(call: Call<'_>, params: RemoveParams) -> Result<impl Payload> {
    let removed = call
        .service
        .unlink_slack_account(call.caller, &params.account)
        .await?;
    Ok(object! { removed })
}
