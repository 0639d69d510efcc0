//! `hooks.token`, which can call hooks and nothing else.

use aws_lc_rs::hmac;
use claw_config::Secret;

use super::secrets::looks_random;
use crate::domain::{Caller, Scope};

const NAME: &str = "hooks";

pub struct HookToken {
    key: hmac::Key,
    /// The token's signature under `key`, so that comparing takes the same time for every guess.
    signature: hmac::Tag,
    pub is_guessable: bool,
}

impl HookToken {
    pub fn new(token: &Secret) -> Self {
        let token = token.expose().trim();
        let key = hmac::Key::new(hmac::HMAC_SHA256, NAME.as_bytes());
        Self {
            signature: hmac::sign(&key, token.as_bytes()),
            key,
            is_guessable: !looks_random(token),
        }
    }

    /// It acts in the tenant `default`, and its results are for those who hold the shared secret.
    pub fn caller(&self, offered: &str) -> Option<Caller> {
        hmac::verify(
            &self.key,
            offered.trim().as_bytes(),
            self.signature.as_ref(),
        )
        .ok()?;
        Some(Caller {
            name: NAME.to_owned(),
            owner: NAME.to_owned(),
            scope: Some(Scope::Write),
            ..Caller::default()
        })
    }
}
