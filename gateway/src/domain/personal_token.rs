//! A credential that a user makes for a script or another client.

use super::{DAY_MS, Error, Result, Scope, Tenant};

pub const MAX_PERSONAL_TOKENS: usize = 50;
const DEFAULT_DAYS: i64 = 90;
const MAX_DAYS: i64 = 366;

#[derive(Clone, Debug)]
pub struct PersonalToken {
    pub id: String,
    /// Its maker's, when it was made.
    pub tenant: Tenant,
    pub user_id: String,
    pub label: String,
    pub scope: Scope,
    pub may_cross_tenants: bool,
    /// The id of the token that made it.
    pub parent: Option<String>,
    pub created_at: i64,
    pub expires_at: i64,
    pub used_at: Option<i64>,
}

impl PersonalToken {
    /// When a new token expires. `parent` is the token that makes it, if one does.
    pub fn expiry(asked: Option<i64>, parent: Option<&Self>, now: i64) -> Result<i64> {
        let parents = parent.map_or(i64::MAX, |it| it.expires_at);
        let fault = match asked.unwrap_or(parents.min(now + DEFAULT_DAYS * DAY_MS)) {
            at if at <= now => "must be a time to come, in milliseconds since 1970".to_owned(),
            at if at > parents => format!("must not be after this token's own, {parents}"),
            at if at > now + MAX_DAYS * DAY_MS => format!("must be within {MAX_DAYS} days"),
            at => return Ok(at),
        };
        Err(Error::Invalid(format!("expiresAt {fault}")))
    }
}
