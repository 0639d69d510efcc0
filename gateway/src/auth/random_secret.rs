//! The secrets that the gateway hands out, of which it stores only a hash.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SecretKind {
    SignIn,
    PersonalToken,
    /// The PKCE verifier of one attempt to sign in.
    Verifier,
}

impl SecretKind {
    fn prefix(self) -> &'static str {
        match self {
            Self::SignIn => "cgs1.",
            Self::PersonalToken => "cgp1.",
            Self::Verifier => "cgv1.",
        }
    }
}

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone)]
pub struct RandomSecret {
    pub kind: SecretKind,
    text: String,
}

impl RandomSecret {
    pub fn generate(kind: SecretKind) -> Self {
        let mut random = [0; 32];
        aws_lc_rs::rand::fill(&mut random).expect("the system has random numbers");
        let text = format!("{}{}", kind.prefix(), URL_SAFE_NO_PAD.encode(random));
        Self { kind, text }
    }

    /// `None` unless the text claims to be of this kind.
    pub fn parse(kind: SecretKind, text: &str) -> Option<Self> {
        // A file that a script reads the secret from may start with a byte order mark.
        let text = text.trim_start_matches('\u{feff}').trim();
        (text.starts_with(kind.prefix())).then(|| Self {
            kind,
            text: text.to_owned(),
        })
    }

    pub fn expose(&self) -> &str {
        &self.text
    }

    /// What its row is found by. The sealing key cannot be worked out from it.
    pub fn hash(&self) -> String {
        hex::encode(self.derive("hash"))
    }

    /// Encrypts `plain` so that only this secret opens it.
    pub fn seal(&self, mut plain: Vec<u8>) -> String {
        let nonce = self
            .key()
            .seal_in_place_append_tag(Aad::empty(), &mut plain);
        let nonce = nonce.expect("the text is within the cipher's limit");
        URL_SAFE_NO_PAD.encode([&nonce.as_ref()[..], &plain[..]].concat())
    }

    pub fn open(&self, sealed: &str) -> Option<Vec<u8>> {
        let mut bytes = URL_SAFE_NO_PAD.decode(sealed).ok()?;
        let (nonce, text) = bytes.split_at_mut_checked(NONCE_LEN)?;
        let nonce = Nonce::try_assume_unique_for_key(nonce).ok()?;
        Some(
            self.key()
                .open_in_place(nonce, Aad::empty(), text)
                .ok()?
                .to_vec(),
        )
    }

    fn key(&self) -> RandomizedNonceKey {
        RandomizedNonceKey::new(&AES_256_GCM, self.derive("seal").as_ref())
            .expect("it has 256 bits")
    }

    fn derive(&self, purpose: &str) -> hmac::Tag {
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.text.as_bytes());
        hmac::sign(&key, purpose.as_bytes())
    }
}
