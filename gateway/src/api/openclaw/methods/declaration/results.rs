//! Building results. Each has a static type, from which the page's types are generated.

use claw_protocol::ErrorShape;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

pub trait Payload: Serialize + JsonSchema {}

impl<T: Serialize + JsonSchema> Payload for T {}

/// Declares a struct whose fields have the types of the values given, and builds it.
/// On the wire the names are in camelCase, and `None` is `null`. The plain fields are followed by
/// any `?field`, which is left out when it is `None`, and by `..other` for another struct's fields.
macro_rules! object {
    (
        $($field:ident $(: $value:expr)?),*
        $(, ?$optional:ident $(: $option:expr)?)*
        $(, ..$other:expr)? $(,)?
    ) => {{
        #[derive(serde::Serialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        #[schemars(inline)]
        struct Object<$($field,)* $($optional,)* Other = ()> {
            $($field: $field,)*
            $(#[serde(skip_serializing_if = "Option::is_none")] $optional: Option<$optional>,)*
            #[serde(flatten)]
            other: Other,
        }
        Object { $($field $(: $value)?,)* $($optional $(: $option)?,)* other: ($($other)?) }
    }};
}

/// For a result that has two shapes.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Either<L, R> {
    Left(L),
    Right(R),
}

/// A message that the transcript has serialised already.
#[derive(Serialize, JsonSchema)]
#[schemars(inline, extend("tsType" = "Message"))]
pub struct MessageJson(#[schemars(with = "Value")] pub Box<RawValue>);

/// An error within a result.
#[derive(Serialize, JsonSchema)]
#[schemars(inline, extend("tsType" = "ErrorShape"))]
pub struct Refusal(#[schemars(with = "Value")] pub ErrorShape);

pub fn to_json(payload: impl Payload) -> Box<RawValue> {
    to_raw_value(&payload).expect("payloads have only string keys")
}
