//! Listing and disabling users, and erasing or moving what a tenant has.

use super::declaration::{Call, Int, Params, Payload, Text};
use crate::domain::{Move, Result, Tenant};
use crate::service::UserFilter;

const DEFAULT_USERS: usize = 100;

params! {
    struct ListUsersParams {
        search: Option<Text<0, 300>>,
        disabled: Option<bool>,
        moved: Option<bool>,
        after: Option<Text<1, 300>>,
        limit: Option<Int<1, 500>>,
    }

    struct UserParams {
        name: Text<1, 300>,
    }

    struct EraseParams {}

    struct MoveParams {
        from: Text<1, 300>,
        to: Text<1, 300>,
        created_by: Option<Text<1, 300>>,
        owner: Option<Text<1, 300>>,
    }
}

pub async fn list(call: Call<'_>, params: ListUsersParams) -> Result<impl Payload> {
    let filter = UserFilter {
        search: params.search.map(Text::trimmed).unwrap_or_default(),
        disabled: params.disabled,
        moved: params.moved,
        after: params.after.map(String::from).unwrap_or_default(),
    };
    let limit = params.limit.map_or(DEFAULT_USERS, Int::size);
    let (users, has_more) = call.service.users(call.caller, &filter, limit).await?;
    Ok(object! {
        has_more,
        next_after: users.last().filter(|_| has_more).map(|user| user.id.clone()),
        users,
    })
}

pub async fn disable(call: Call<'_>, params: UserParams) -> Result<impl Payload> {
    set_disabled(call, params.name.trimmed(), true).await
}

pub async fn enable(call: Call<'_>, params: UserParams) -> Result<impl Payload> {
    set_disabled(call, params.name.trimmed(), false).await
}

async fn set_disabled(call: Call<'_>, name: String, is_disabled: bool) -> Result<impl Payload> {
    let known = call
        .service
        .set_disabled(call.caller, &name, is_disabled)
        .await?;
    Ok(object! { ok: true, name, known })
}

pub async fn erase(call: Call<'_>, params: EraseParams) -> Result<impl Payload> {
    call.caller.require_gateway_admin()?;
    let tenant = Params::tenant(&params).ok_or_else(|| call.invalid("tenant: is required"))?;
    let done = call.service.erase_tenant(call.caller).await?;
    Ok(
        object! { ok: true, tenant: tenant.to_owned(), known: done.is_some(), done: done.unwrap_or(true) },
    )
}

pub async fn move_history(call: Call<'_>, params: MoveParams) -> Result<impl Payload> {
    let wanted = Move {
        from: Tenant::new(params.from.trim()),
        to: Tenant::new(params.to.trim()),
        created_by: params.created_by.map(Text::trimmed),
        owner: params.owner.map(Text::trimmed),
    };
    call.service.move_history(call.caller, wanted).await
}
