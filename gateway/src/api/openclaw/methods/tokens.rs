//! The caller's personal tokens.

use super::declaration::{Call, Id, Int, Payload, Text};
use crate::domain::{Result, Scope};

params! {
    struct CreateParams {
        label: Text<1, 100>,
        scopes: Option<Vec<Id>>,
        expires_at: Option<Int<0>>,
    }

    struct ListParams {}

    struct RevokeParams {
        id: Id,
    }
}

pub async fn create(call: Call<'_>, params: CreateParams) -> Result<impl Payload> {
    let fault =
        || call.invalid("scopes: must list operator.read, operator.write or operator.admin");
    let scope = params
        .scopes
        .map(|names| widest(&names).ok_or_else(fault))
        .transpose()?;
    let (label, expires_at) = (params.label.trimmed(), params.expires_at.map(|Int(at)| at));
    let (token, secret) = call
        .service
        .create_personal_token(call.caller, label, scope, expires_at)
        .await?;
    Ok(object! { id: token.id, token: secret.expose().to_owned(), expires_at: token.expires_at })
}

/// `None` if there is no name, or one is unknown.
fn widest(names: &[Id]) -> Option<Scope> {
    let scopes = names.iter().map(|name| Scope::from_name(name.trim()));
    scopes.collect::<Option<Vec<_>>>()?.into_iter().max()
}

pub async fn list(call: Call<'_>, _: ListParams) -> Result<impl Payload> {
    let tokens = call.service.personal_tokens(call.caller).await?;
    let listed = tokens.into_iter().map(|it| {
        object! {
            id: it.id,
            label: it.label,
            scopes: vec![it.scope.name()],
            created_at: it.created_at,
            expires_at: it.expires_at,
            last_used_at: it.used_at,
        }
    });
    Ok(object! { tokens: Vec::from_iter(listed) })
}

pub async fn revoke(call: Call<'_>, params: RevokeParams) -> Result<impl Payload> {
    let revoked = call
        .service
        .revoke_personal_token(call.caller, &params.id)
        .await?;
    Ok(object! { revoked })
}
