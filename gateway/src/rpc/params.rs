//! Reading params, with errors that name the field.

use std::ops::Deref;

use claw_config::ThinkingLevel;
use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};

use crate::json::{MAX_PROBLEM_CHARS, cause_of};
use crate::transcript::headline;

/// Reads a JSON object. A field that `P` lacks is refused, unless `is_unused` excuses it.
pub fn parse<P: DeserializeOwned>(
    json: &str,
    is_unused: impl Fn(&str) -> bool,
) -> Result<P, String> {
    if !json.starts_with('{') {
        return Err("params must be an object".to_owned());
    }
    let mut unexpected = None;
    let mut on_ignored = |path: serde_ignored::Path<'_>| {
        if let serde_ignored::Path::Map {
            parent: serde_ignored::Path::Root,
            key,
        } = path
            && !is_unused(&key)
        {
            unexpected.get_or_insert(key);
        }
    };
    let mut reader = serde_json::Deserializer::from_str(json);
    let parsed = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(
        &mut reader,
        &mut on_ignored,
    ));
    let problem = match (parsed, unexpected) {
        (Ok(params), None) => return Ok(params),
        (Ok(_), Some(field)) => format!("unexpected property '{field}'"),
        (Err(error), _) => {
            let cause = cause_of(error.inner());
            // The frame is known to be JSON, so no other escape can be at fault.
            let cause = if error.inner().is_syntax() && cause.contains("escape") {
                "text holds a lone surrogate"
            } else {
                &cause
            };
            if error.path().iter().len() == 0 {
                cause.to_owned()
            } else {
                format!("{}: {cause}", error.path())
            }
        }
    };
    Err(headline(&problem, MAX_PROBLEM_CHARS))
}

/// Text of `MIN` to `MAX` characters, without the NUL that Postgres would refuse.
#[derive(Debug)]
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
#[derive(Clone, Copy, Debug)]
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
pub struct Thinking(pub ThinkingLevel);

impl<'de> Deserialize<'de> for Thinking {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?.trim().to_lowercase();
        ThinkingLevel::deserialize(StrDeserializer::new(&name)).map(Self)
    }
}
