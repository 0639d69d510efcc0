//! Declaring params, and reading them with errors that name the field.

use serde::de::DeserializeOwned;

use super::Key;
use crate::domain::Permission;
use crate::json::{MAX_PROBLEM_CHARS, cause_of};
use crate::transcript::headline;

/// Implemented by `params!`.
pub trait Params: DeserializeOwned {
    /// OpenClaw's params that mean nothing here, between spaces. `*` stands for every name.
    const IGNORED: &str = "";

    fn tenant(&self) -> Option<&str>;

    /// The session's key as the client spelled it, and its `agentId`.
    fn session(&self) -> (Option<&Key>, Option<&str>) {
        (None, None)
    }

    /// Replaces the method's declared permission.
    fn permission(&self) -> Option<Permission> {
        None
    }

    fn read(json: &str) -> Result<Self, String> {
        let ignores = |field: &str| Self::IGNORED.split(' ').any(|name| name == field);
        match Self::IGNORED {
            "*" if !json.starts_with('{') => parse("{}", |_| true),
            "*" => parse(json, |_| true),
            _ => parse(json, ignores),
        }
    }
}

/// Declares structs of params, which are in camelCase on the wire. Each also gets `tenant`.
/// `Name(key: Key)` declares the param that names a session, and adds `agent_id`.
/// `ignores` sets [`Params::IGNORED`], and `needs` names a function for [`Params::permission`].
macro_rules! params {
    ($(
        struct $name:ident $(($key:ident: $key_type:ty))? { $($fields:tt)* }
        $(ignores $ignored:literal)?
        $(needs $permission:path;)?
    )*) => {$(
        #[derive(serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        pub struct $name {
            /// It has room for the longest user's name, and its prefix.
            #[schemars(skip)]
            tenant: Option<super::declaration::Text<1, 300>>,
            $($key: $key_type, agent_id: Option<Id>,)?
            $($fields)*
        }

        impl super::declaration::Params for $name {
            $(const IGNORED: &str = $ignored;)?

            fn tenant(&self) -> Option<&str> {
                self.tenant.as_deref()
            }
            $(fn session(&self) -> (Option<&Key>, Option<&str>) {
                ((&self.$key).into(), self.agent_id.as_deref())
            })?
            $(fn permission(&self) -> Option<Permission> {
                Some($permission(self))
            })?
        }
    )*};
}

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
    let reader = serde_ignored::Deserializer::new(&mut reader, &mut on_ignored);
    let parsed = serde_path_to_error::deserialize(reader);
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
