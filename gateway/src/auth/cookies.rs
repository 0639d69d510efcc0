//! The cookies of a browser's sign-in.

use axum::http::{HeaderMap, header};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};

use super::{Challenge, RandomSecret, SecretKind};

const SIGN_IN: &str = "claw";
const ATTEMPT: &str = "claw-attempt-";
const ATTEMPT_LIFETIME: Duration = Duration::minutes(30);
/// Any site can start attempts, and their cookies must not outgrow a request's headers.
const MAX_ATTEMPTS: usize = 8;

pub struct Cookies {
    /// `gateway.publicOrigin`.
    pub origin: String,
}

impl Cookies {
    /// A browser also sends the cookie when another page makes the request, and then it must not count.
    pub fn sign_in_of_own_page(&self, headers: &HeaderMap) -> Option<RandomSecret> {
        let is_own = headers
            .get(header::ORIGIN)
            .is_none_or(|it| it == self.origin.as_str())
            && (headers.get("sec-fetch-site")).is_none_or(|it| it == "same-origin" || it == "none");
        self.sign_in(headers).filter(|_| is_own)
    }

    pub fn sign_in(&self, headers: &HeaderMap) -> Option<RandomSecret> {
        let cookie = self.sent(headers).find(|(name, _)| name == SIGN_IN)?;
        RandomSecret::parse(SecretKind::SignIn, &cookie.1)
    }

    /// The verifier of the attempt that this browser began with `state`.
    pub fn verifier(&self, headers: &HeaderMap, state: &str) -> Option<RandomSecret> {
        self.attempts(headers)
            .filter_map(|(_, value)| RandomSecret::parse(SecretKind::Verifier, &value))
            .find(|verifier| Challenge::of(verifier).state() == state)
    }

    /// Each attempt has a cookie of its own, because several tabs may sign in at once.
    pub fn begin_attempt(&self, headers: &HeaderMap, verifier: &RandomSecret) -> Vec<String> {
        let earlier = Vec::from_iter(self.attempts(headers));
        let oldest = earlier.iter().rev().skip(MAX_ATTEMPTS - 1);
        let added = self.set(&attempt_name(verifier), verifier.expose(), ATTEMPT_LIFETIME);
        Vec::from_iter(oldest.map(|(name, _)| self.remove(name)).chain([added]))
    }

    pub fn end_attempt(&self, verifier: &RandomSecret) -> String {
        self.remove(&attempt_name(verifier))
    }

    pub fn set_sign_in(&self, secret: &RandomSecret, lifetime_ms: i64) -> String {
        self.set(
            SIGN_IN,
            secret.expose(),
            Duration::milliseconds(lifetime_ms),
        )
    }

    pub fn remove_sign_in(&self) -> String {
        self.remove(SIGN_IN)
    }

    fn remove(&self, name: &str) -> String {
        self.set(name, "", Duration::ZERO)
    }

    fn set(&self, name: &str, value: &str, lifetime: Duration) -> String {
        Cookie::build((format!("{}{name}", self.prefix()), value))
            .path("/")
            .http_only(true)
            .secure(self.is_secure())
            // With `Strict`, the provider's redirect would come without it.
            .same_site(SameSite::Lax)
            .max_age(lifetime)
            .to_string()
    }

    fn attempts(&self, headers: &HeaderMap) -> impl Iterator<Item = (String, String)> {
        self.sent(headers)
            .filter(|(name, _)| name.starts_with(ATTEMPT))
    }

    /// Names without the prefix, and values.
    fn sent(&self, headers: &HeaderMap) -> impl Iterator<Item = (String, String)> {
        let lines = headers.get_all(header::COOKIE).iter();
        lines
            .flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes())))
            .flatten()
            .filter_map(|it| {
                Some((
                    it.name().strip_prefix(self.prefix())?.to_owned(),
                    it.value().to_owned(),
                ))
            })
    }

    /// With this prefix, no other host of the domain can set the cookie.
    fn prefix(&self) -> &'static str {
        if self.is_secure() { "__Host-" } else { "" }
    }

    fn is_secure(&self) -> bool {
        self.origin.starts_with("https:")
    }
}

fn attempt_name(verifier: &RandomSecret) -> String {
    format!("{ATTEMPT}{}", &verifier.hash()[..12])
}
