//! Asking the provider about a sign-in again: once, however many pods and tabs want it.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use prometheus::IntCounterVec;

use crate::auth::{self, Issued, RandomSecret};
use crate::cluster::Membership;
use crate::metrics::counters;
use crate::settings::Settings;
use crate::store::{self, SignIn, Store, StoreError};

/// Longer than the requests to the provider can take, so only a dead pod's hold runs out.
const HOLD_MS: i64 = 60_000;
const RETRY_AFTER_MS: i64 = 5000;
const STORE_TRIES: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_secs(1))
    .with_max_times(30);

pub static SIGN_INS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    counters(
        "claw_sign_ins_total",
        "Sign-ins at the identity provider, and what became of them",
        "event",
        &[
            "signed_in",
            "failed",
            "signed_out",
            "refreshed",
            "refresh_refused",
            "refresh_unanswered",
        ],
    )
});

pub struct Refresh {
    pub store: Arc<Store>,
    pub membership: Arc<Membership>,
    pub settings: Arc<Settings>,
    pub secret: RandomSecret,
}

/// Whether some pod is waiting for the provider's answer, and not pausing after a failure.
pub fn is_in_progress(sign_in: &SignIn, now: i64) -> bool {
    sign_in.held_until > now + 2 * RETRY_AFTER_MS
}

impl Refresh {
    pub async fn run(self, due: SignIn) {
        if let Err(error) = self.hold_and_ask(&due).await {
            tracing::warn!("cannot store a sign-in's refresh: {error}");
        }
    }

    async fn hold_and_ask(&self, due: &SignIn) -> store::Result<()> {
        let (Some(client), Ok(mut issued)) = (
            &self.settings.credentials.oidc_client,
            unseal(&self.secret, due),
        ) else {
            return Ok(());
        };
        let held = SignIn {
            held_until: self.membership.now_ms() + HOLD_MS,
            ..due.clone()
        };
        if !self.store.replace_sign_in(due, &held, false).await? {
            return Ok(());
        }
        let before = client.identity(&issued).ok();
        let outcome = client.refresh(&mut issued).await;
        let now = self.membership.now_ms();
        let (event, times) = match outcome {
            Ok(()) => ("refreshed", Some((now + issued.fresh_for_ms, 0))),
            Err(auth::Error::Unavailable(_)) => (
                "refresh_unanswered",
                Some((due.due_at, now + RETRY_AFTER_MS)),
            ),
            Err(refusal) => {
                tracing::info!("a sign-in has ended: {refusal}");
                ("refresh_refused", None)
            }
        };
        SIGN_INS.with_label_values(&[event]).inc();
        let both = client.identity(&issued).ok().zip(before);
        let is_news = !both.is_some_and(|(after, before)| after.has_rights_of(&before));
        let refreshed = times.map(|(due_at, held_until)| SignIn {
            sealed: seal(&self.secret, &issued),
            due_at,
            held_until,
            ..due.clone()
        });
        // The old refresh token may be used up, so a short outage must not lose the new one.
        let save = || self.save(&held, refreshed.as_ref(), is_news);
        save.retry(STORE_TRIES).when(StoreError::is_transient).await
    }

    async fn save(
        &self,
        held: &SignIn,
        refreshed: Option<&SignIn>,
        is_news: bool,
    ) -> store::Result<()> {
        match refreshed {
            Some(refreshed) => self
                .store
                .replace_sign_in(held, refreshed, is_news)
                .await
                .map(drop),
            None => self.store.end_sign_in(held).await,
        }
    }
}

pub fn seal(secret: &RandomSecret, issued: &Issued) -> String {
    secret.seal(serde_json::to_vec(issued).expect("claims are JSON"))
}

pub fn unseal(secret: &RandomSecret, sign_in: &SignIn) -> Result<Issued, auth::Error> {
    let json = secret.open(&sign_in.sealed).ok_or(auth::Error::SignedOut)?;
    serde_json::from_slice(&json).map_err(|_| auth::Error::SignedOut)
}
