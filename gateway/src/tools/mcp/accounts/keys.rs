//! The keys that encrypt users' tokens, and the move from one key to the next.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use crate::store::{AccountKey, Store, StoreError};

const MIN_KEY_CHARS: usize = 32;
const ID_BYTES: usize = 8;
/// In a rollout, pods with the earlier order of keys go on using the old one.
const RESEAL_EVERY: Duration = Duration::from_secs(60);

/// The first key encrypts, and any of them decrypts.
pub struct EncryptionKeys(Vec<Key>);

struct Key {
    /// What each text that it has sealed starts with.
    prefix: String,
    cipher: RandomizedNonceKey,
}

impl EncryptionKeys {
    /// The keys are separated by commas or white space.
    pub fn parse(list: &str) -> anyhow::Result<Self> {
        let is_separator = |c: char| c == ',' || c == '\u{feff}' || c.is_whitespace();
        let texts = Vec::from_iter(list.split(is_separator).filter(|it| !it.is_empty()));
        ensure!(
            !texts.is_empty() && texts.iter().all(|it| it.len() >= MIN_KEY_CHARS),
            "each encryption key needs at least {MIN_KEY_CHARS} characters: make one with `openssl rand -hex 32`"
        );
        let keys = texts.into_iter().map(|text| {
            let root = hmac::Key::new(hmac::HMAC_SHA256, text.as_bytes());
            let (id, bytes) = (hmac::sign(&root, b"id"), hmac::sign(&root, b"accounts"));
            Key {
                prefix: format!("{}:", hex::encode(&id.as_ref()[..ID_BYTES])),
                cipher: RandomizedNonceKey::new(&AES_256_GCM, bytes.as_ref())
                    .expect("SHA-256 gives 256 bits"),
            }
        });
        Ok(Self(keys.collect()))
    }

    /// The result opens only for the same user, server and URL.
    pub(super) fn seal(&self, account: &AccountKey, url_hash: &str, mut bytes: Vec<u8>) -> String {
        let Key { prefix, cipher } = &self.0[0];
        let nonce = cipher.seal_in_place_append_tag(bound_to(account, url_hash), &mut bytes);
        bytes.extend(
            nonce
                .expect("the system has a source of randomness")
                .as_ref(),
        );
        format!("{prefix}{}", STANDARD.encode(bytes))
    }

    pub(super) fn open(
        &self,
        account: &AccountKey,
        url_hash: &str,
        sealed: &str,
    ) -> Option<Vec<u8>> {
        let (key, encoded) = self
            .0
            .iter()
            .find_map(|key| Some((key, sealed.strip_prefix(&key.prefix)?)))?;
        let mut bytes = STANDARD.decode(encoded).ok()?;
        let nonce = bytes.split_off(bytes.len().checked_sub(NONCE_LEN)?);
        let nonce = Nonce::try_assume_unique_for_key(&nonce).ok()?;
        let opened = key
            .cipher
            .open_in_place(nonce, bound_to(account, url_hash), &mut bytes);
        Some(opened.ok()?.to_vec())
    }

    /// Returns how many accounts it has moved to the first key, and how many no key opens.
    async fn reseal(&self, store: &Store) -> Result<(usize, usize), StoreError> {
        let (mut moved, mut unreadable, mut after) = (0, 0, String::new());
        loop {
            let page = store
                .accounts_sealed_otherwise(&self.0[0].prefix, &after)
                .await?;
            if page.is_empty() {
                return Ok((moved, unreadable));
            }
            for account in page {
                let (key, url_hash) = (&account.key, &account.url_hash);
                match account
                    .sealed
                    .as_ref()
                    .and_then(|it| self.open(key, url_hash, it))
                {
                    Some(bytes) => {
                        store
                            .reseal_account(&account, self.seal(key, url_hash, bytes))
                            .await?;
                        moved += 1;
                    }
                    None => unreadable += 1,
                }
                after = account.id;
            }
        }
    }
}

fn bound_to(account: &AccountKey, url_hash: &str) -> Aad<String> {
    Aad::from(json!([account.tenant, account.user_id, account.server, url_hash]).to_string())
}

/// Checks the stored accounts at the start, and again and again while there are several keys.
pub async fn keep_resealing(keys: Arc<EncryptionKeys>, store: Arc<Store>) {
    let (is_rotating, mut logged) = (keys.0.len() > 1, None);
    loop {
        match keys.reseal(&store).await {
            Ok(counts) if logged.replace(counts) == Some(counts) => {}
            Ok((_, unreadable @ 1..)) => tracing::warn!(
                "{unreadable} connected accounts are encrypted with a key that this pod lacks: add it to CLAW_ENCRYPTION_KEY"
            ),
            Ok((moved, _)) if is_rotating => tracing::info!(
                moved,
                "every connected account is now encrypted with the first key"
            ),
            Ok(_) => {}
            Err(error) => tracing::warn!("cannot check the keys of connected accounts: {error}"),
        }
        match is_rotating {
            true => tokio::time::sleep(RESEAL_EVERY).await,
            false => std::future::pending().await,
        }
    }
}
