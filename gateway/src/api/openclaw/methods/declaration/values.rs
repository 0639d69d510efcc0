//! Types of params that check their own limits.

use std::ops::Deref;

use claw_config::ThinkingLevel;
use schemars::JsonSchema;
use serde::de::value::StrDeserializer;
use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};

/// Text of `MIN` to `MAX` characters, without the NUL that Postgres would refuse.
#[derive(JsonSchema)]
pub struct Text<const MIN: usize, const MAX: usize>(pub String);

pub type Key = Text<1, 512>;
pub type Id = Text<1, 256>;
pub type Prose = Text<0, { usize::MAX }>;

impl<'de, const MIN: usize, const MAX: usize> Deserialize<'de> for Text<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        if text.trim().len() < MIN {
            Err(D::Error::custom("must not be blank"))
        } else if text.len() > MAX && text.chars().nth(MAX).is_some() {
            Err(D::Error::custom(format_args!(
                "must be at most {MAX} characters"
            )))
        } else if text.contains('\0') {
            Err(D::Error::custom("must not contain NUL"))
        } else {
            Ok(Self(text))
        }
    }
}

impl<const MIN: usize, const MAX: usize> Text<MIN, MAX> {
    pub fn trimmed(self) -> String {
        self.trim().to_owned()
    }
}

impl<const MIN: usize, const MAX: usize> Deref for Text<MIN, MAX> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<const MIN: usize, const MAX: usize> From<Text<MIN, MAX>> for String {
    fn from(text: Text<MIN, MAX>) -> Self {
        text.0
    }
}

/// An integer from `MIN` to `MAX`. By default, the largest that JavaScript holds exactly.
#[derive(Clone, Copy, JsonSchema)]
pub struct Int<const MIN: i64, const MAX: i64 = 9_007_199_254_740_991>(pub i64);

impl<const MIN: i64, const MAX: i64> Int<MIN, MAX> {
    pub fn size(self) -> usize {
        usize::try_from(self.0).unwrap_or(usize::MAX)
    }
}

impl<'de, const MIN: i64, const MAX: i64> Deserialize<'de> for Int<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match i64::deserialize(deserializer)? {
            value if value < MIN => Err(D::Error::custom(format_args!("must be at least {MIN}"))),
            value if value > MAX => Err(D::Error::custom(format_args!("must be at most {MAX}"))),
            value => Ok(Self(value)),
        }
    }
}

/// A thinking level in any letter case.
#[derive(JsonSchema)]
pub struct Thinking(pub ThinkingLevel);

impl<'de> Deserialize<'de> for Thinking {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?.trim().to_lowercase();
        ThinkingLevel::deserialize(StrDeserializer::new(&name)).map(Self)
    }
}

/// Any value, where only its presence matters.
#[derive(Deserialize, JsonSchema)]
pub struct Any(#[schemars(with = "serde_json::Value")] IgnoredAny);
