use std::io::Write;
use std::process::{Command, Stdio};

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::json;

use super::METHODS;
use super::attachments::{self, AttachmentParams};
use super::declaration::{Call, Id, Int, Key, Method, Prose, Thinking, parse};
use crate::fuzz;
use crate::json::nullable;

const SAMPLES: &[&str] = &[
    r#"{"key":"agent:main:main","message":"hi \ud83d\ude00","limit":5,"thinking":" High","leaf":null,"unused":{"a":[1]}}"#,
    r#"{"key":"k","attachments":[{"mimeType":"image/png","fileName":"a.png","content":"data:image/png;base64,iVBORw0KGgo="}]}"#,
    r#"{"key":"k","leaf":"a","attachments":[{"mimeType":"text/plain; charset=utf-16","content":"//5oAGkA"},{"content":"aGk"}]}"#,
];

/// A field of each type that methods take.
#[derive(Deserialize)]
struct Params {
    key: Key,
    message: Option<Prose>,
    limit: Option<Int<1, 1000>>,
    #[serde(rename = "thinking")]
    _thinking: Option<Thinking>,
    #[serde(rename = "leaf", default, deserialize_with = "nullable")]
    _leaf: Option<Option<Id>>,
    attachments: Option<Vec<AttachmentParams>>,
}

#[test]
fn params_are_within_their_limits_or_briefly_refused() {
    fuzz::run("params", SAMPLES, |input, _| {
        let params = match parse::<Params>(&String::from_utf8_lossy(input), |it| it == "unused") {
            Ok(params) => params,
            Err(problem) => return assert!((1..=301).contains(&problem.chars().count())),
        };
        assert!((1..=512).contains(&params.key.chars().count()) && !params.key.contains('\0'));
        assert!(params.message.is_none_or(|it| !it.contains('\0')));
        assert!(params.limit.is_none_or(|it| (1..=1000).contains(&it.0)));
        let numbered = (1..).zip(params.attachments.unwrap_or_default());
        for decoded in numbered.flat_map(attachments::decode) {
            assert_eq!(
                decoded.upload.inline.is_some(),
                decoded.upload.id.is_empty()
            );
        }
    });
}

impl Method {
    pub(super) fn schemas_of<P: JsonSchema, R: JsonSchema, E, F: Future<Output = Result<R, E>>>(
        _function: impl Fn(Call<'static>, P) -> F,
    ) -> [Schema; 2] {
        let inlined = SchemaSettings::draft07().with(|it| it.inline_subschemas = true);
        let params = inlined.into_generator().into_root_schema_for::<P>();
        let results = SchemaSettings::draft07().for_serialize().into_generator();
        [params, results.into_root_schema_for::<R>()]
    }
}

#[test]
fn the_pages_types_and_the_manual_match_the_declarations() {
    let declarations = METHODS.iter().map(|method| {
        let permission = method.permission.map(|it| format!("{it:?}"));
        json!({"name": method.name, "permission": permission, "schemas": (method.schemas)()})
    });
    let json = serde_json::to_vec(&Vec::from_iter(declarations)).unwrap();
    let mut node = Command::new("node");
    node.arg("../tests/browser/check-methods.js");
    let mut check = node.stdin(Stdio::piped()).spawn().unwrap();
    check.stdin.take().unwrap().write_all(&json).unwrap();
    assert!(check.wait().unwrap().success(), "see the output above");
}
