//! Making, listing, revoking and checking personal tokens.

use serde_json::json;

use super::Service;
use super::stored_credentials::NotAdmitted;
use crate::auth::{self, Grant, Offer, RandomSecret, SecretKind, StoredCredential};
use crate::domain::{Caller, Permission, PersonalToken, Result, Scope, Tenant};
use crate::transcript::new_id;

/// An open connection learns this soon that the token's maker has logged in with other groups.
const CHECK_EVERY_MS: i64 = 60_000;
const NOTE_USE_EVERY_MS: i64 = 5 * 60_000;

impl Service {
    /// This is the only time that the secret is known.
    pub async fn create_personal_token(
        &self,
        caller: &Caller,
        label: String,
        scope: Option<Scope>,
        expires_at: Option<i64>,
    ) -> Result<(PersonalToken, RandomSecret)> {
        let (scope, may_cross_tenants) = caller.rights_to_delegate(scope)?;
        let own = self.personal_tokens(caller).await?;
        let parent = own
            .iter()
            .find(|it| Some(&it.id) == caller.personal_token.as_ref());
        let now = self.membership.now_ms();
        let token = PersonalToken {
            id: new_id(),
            tenant: caller.tenant.clone(),
            user_id: caller.user_id().to_owned(),
            label,
            scope,
            may_cross_tenants,
            parent: caller.personal_token.clone(),
            created_at: now,
            expires_at: PersonalToken::expiry(expires_at, parent, now)?,
            used_at: None,
        };
        let secret = RandomSecret::generate(SecretKind::PersonalToken);
        let details = json!({"id": token.id, "scope": scope, "expiresAt": token.expires_at, "madeWith": token.parent});
        let record = caller.audit_record("token-create", None, details);
        self.store
            .add_personal_token(&token, &secret.hash(), &record)
            .await?;
        Ok((token, secret))
    }

    pub async fn personal_tokens(&self, caller: &Caller) -> Result<Vec<PersonalToken>> {
        caller.require(Permission::Write)?;
        let now = self.membership.now_ms();
        Ok(self
            .store
            .personal_tokens(&caller.tenant, caller.user_id(), now)
            .await?)
    }

    /// Returns whether the caller had it.
    pub async fn revoke_personal_token(&self, caller: &Caller, id: &str) -> Result<bool> {
        caller.require(Permission::Write)?;
        let record = caller.audit_record("token-revoke", None, json!({"id": id}));
        Ok(self
            .store
            .revoke_personal_token(caller.user_id(), id, &record)
            .await?)
    }

    pub(super) async fn check_personal_token(
        &self,
        share: &Tenant,
        secret: RandomSecret,
        offer: &Offer<'_>,
    ) -> Result<Grant, NotAdmitted> {
        let token = self.store.personal_token(share, &secret.hash()).await?;
        let token = token.ok_or(auth::Error::UnknownPersonalToken)?;
        let now = self.membership.now_ms();
        if token.expires_at <= now {
            return Err(auth::Error::ExpiredJwt.into());
        }
        let offer = Offer {
            scopes: Vec::from_iter(offer.scopes.iter().map(|&asked| asked.min(token.scope))),
            ..*offer
        };
        let mut grant = self
            .grant_for(&token.tenant, &token.user_id, &offer)
            .await?;
        if token.used_at.is_none_or(|at| now - at > NOTE_USE_EVERY_MS)
            && let Err(error) = self.store.note_token_use(&token, now).await
        {
            tracing::warn!("cannot record a token's use: {error}");
        }
        grant.caller.narrow_to(token.scope, token.may_cross_tenants);
        grant.caller.personal_token = Some(token.id);
        grant.expires_at_ms = Some(token.expires_at);
        grant.stored = Some(StoredCredential {
            secret,
            check_at_ms: now + CHECK_EVERY_MS,
        });
        Ok(grant)
    }
}
