use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use crate::model::FailureKind;
use crate::model::anthropic::Events;
use crate::model::decode::Decoder;
use crate::model::error::Failure;
use crate::model::openai::Chunks;
use crate::transcript::{Reasoning, Reply, StopReason, Usage};

const DONE: &str = "[DONE]";
const STOP: &str = r#"{"choices":[{"finish_reason":"stop"}]}"#;

fn decode(mut decoder: impl Decoder, events: &[&str]) -> Result<Reply, Failure> {
    let mut streamed = String::new();
    for event in events {
        decoder.decode(event, &mut |text| streamed += text)?;
    }
    decoder
        .finish()
        .inspect(|reply| assert_eq!(reply.text, streamed))
}

fn delta(json: &str) -> String {
    format!(r#"{{"choices":[{{"delta":{json}}}]}}"#)
}

fn fragment(index: u8, id: &str, name: &str, arguments: &str) -> Value {
    json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}})
}

/// Each call as its name and arguments.
fn calls(fragments: &[Value]) -> Vec<String> {
    let reply = decode(
        Chunks::default(),
        &[&delta(&json!({"tool_calls": fragments}).to_string()), DONE],
    )
    .unwrap();
    assert_eq!(reply.stop_reason, StopReason::ToolUse);
    let ids: std::collections::HashSet<_> = reply.tool_calls.iter().map(|call| &call.id).collect();
    assert_eq!(ids.len(), reply.tool_calls.len());
    reply
        .tool_calls
        .iter()
        .map(|call| format!("{}{}", call.name, call.arguments))
        .collect()
}

#[test]
fn usage_after_the_finish_counts_and_none_is_unknown() {
    let text = delta(r#"{"content":"hi","reasoning_content":"r","reasoning":"r"}"#);
    let usage = r#"{"choices":null,"usage":{"prompt_tokens":11,"completion_tokens":3,"prompt_tokens_details":{"cached_tokens":4}}}"#;
    let reply = decode(Chunks::default(), &[&text, STOP, usage, DONE]).unwrap();
    assert_eq!(
        reply.usage,
        Some(Usage {
            input: 7,
            output: 3,
            cache_read: 4,
            cache_write: 0
        })
    );
    assert_eq!(
        reply.reasoning,
        [Reasoning::Plain {
            field: "reasoning_content".into(),
            text: "r".into()
        }]
    );
    assert_eq!(
        decode(Chunks::default(), &[&text, DONE]).unwrap().usage,
        None
    );
}

#[test]
fn a_cut_stream_or_an_error_event_fails() {
    let text = delta(r#"{"content":"hi"}"#);
    assert!(decode(Chunks::default(), &[&text]).unwrap_err().may_pass);
    let failure = decode(
        Chunks::default(),
        &[&text, r#"{"error":{"code":401,"message":"no"}}"#],
    )
    .unwrap_err();
    assert_eq!(
        (failure.what.as_str(), failure.may_pass),
        ("reported an error: no", false)
    );
    let overloaded =
        r#"{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}"#;
    assert!(
        decode(Events::default(), &[overloaded])
            .unwrap_err()
            .may_pass
    );
}

#[test]
fn text_comes_in_odd_shapes() {
    let (first, second) = (
        delta(r#"{"content":"a\ud83d"}"#),
        delta(r#"{"content":"\ude00\u0000"}"#),
    );
    let parts = delta(
        r#"{"content":[{"type":"thinking"},{"type":"text","text":"x","isReasoning":true},{"type":"text","text":"b"}]}"#,
    );
    assert_eq!(
        decode(Chunks::default(), &[&first, &second, &parts, STOP])
            .unwrap()
            .text,
        "a😀\0b"
    );
}

#[test]
fn tool_fragments_join_whatever_their_shape() {
    let expected = ["a{\"x\":1}", "b{}"];
    let interleaved = [
        fragment(0, "1", "a", "{\"x\""),
        fragment(1, "2", "b", ""),
        fragment(0, "", "", ":1}"),
    ];
    assert_eq!(calls(&interleaved), expected);
    for (first, second) in [("1", "2"), ("1", "1"), ("", "")] {
        assert_eq!(
            calls(&[
                fragment(0, first, "a", "{\"x\":1}"),
                fragment(0, second, "b", "{}")
            ]),
            expected
        );
    }
    assert_eq!(
        calls(&[
            fragment(0, "1", "a", "{\"x\":"),
            fragment(0, "1", "a", "{}}")
        ]),
        ["a{\"x\":{}}"]
    );
    assert_eq!(
        calls(&[json!({"function": {"name": "a", "arguments": {"x": 1}}})]),
        ["a{\"x\":1}"]
    );
    assert_eq!(calls(&[fragment(0, "1", "a", "{\"x")]), ["a{\"x"]);
}

#[test]
fn anthropic_blocks_become_one_reply() {
    let events = [
        r#"{"type":"message_start","message":{"usage":{"input_tokens":5,"output_tokens":1,"cache_read_input_tokens":9}}}"#,
        r#"{"type":"novel","delta":7}"#,
        r#"{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}"#,
        r#"{"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"sig"}}"#,
        r#"{"type":"content_block_start","index":1,"content_block":{"type":"thinking","thinking":"unsigned"}}"#,
        r#"{"type":"content_block_start","index":2,"content_block":{"type":"text","text":""}}"#,
        r#"{"type":"content_block_delta","index":2,"delta":{"type":"text_delta","text":"hi"}}"#,
        r#"{"type":"content_block_start","index":3,"content_block":{"type":"tool_use","id":"1","name":"a","input":{}}}"#,
        r#"{"type":"content_block_start","index":4,"content_block":{"type":"tool_use","id":"2","name":"b","input":{}}}"#,
        r#"{"type":"content_block_delta","index":4,"delta":{"type":"input_json_delta","partial_json":"{\"x\":1}"}}"#,
        r#"{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":8}}"#,
    ];
    let reply = decode(Events::default(), &events).unwrap();
    assert_eq!(
        (reply.text.as_str(), reply.stop_reason),
        ("hi", StopReason::ToolUse)
    );
    assert_eq!(
        reply.reasoning,
        [Reasoning::Signed {
            text: String::new(),
            signature: "sig".into()
        }]
    );
    assert_eq!(
        reply
            .tool_calls
            .iter()
            .map(|call| &call.arguments)
            .collect::<Vec<_>>(),
        ["{}", "{\"x\":1}"]
    );
    assert_eq!(
        reply.usage,
        Some(Usage {
            input: 5,
            output: 8,
            cache_read: 9,
            cache_write: 0
        })
    );
    assert!(decode(Events::default(), &events[..10]).is_err());
}

#[test]
fn failures_are_told_apart() {
    use FailureKind::{ContextLength, RateLimit, Unknown};
    let cases = [
        (
            400,
            r#"{"error":{"message":"Too long","code":"context_length_exceeded"}}"#,
            ContextLength,
            false,
        ),
        (
            400,
            r#"{"error":{"message":"prompt is too long: 9 tokens > 8 maximum"}}"#,
            ContextLength,
            false,
        ),
        (
            400,
            r#"{"error":{"message":"request exceeds the available context size"}}"#,
            ContextLength,
            false,
        ),
        (
            400,
            r#"{"message":"This model's maximum context length is 8 tokens"}"#,
            ContextLength,
            false,
        ),
        (429, "slow down", RateLimit, true),
        (
            429,
            r#"{"error":{"code":"insufficient_quota"}}"#,
            RateLimit,
            false,
        ),
        (401, "", Unknown, false),
        (529, "", Unknown, true),
    ];
    for (status, body, kind, may_pass) in cases {
        let failure = Failure::of_response(status, &HeaderMap::new(), body);
        assert_eq!((failure.kind, failure.may_pass), (kind, may_pass), "{body}");
    }
    let headers = HeaderMap::from_iter([(reqwest::header::RETRY_AFTER, 2.into())]);
    assert_eq!(
        Failure::of_response(429, &headers, "").retry_after,
        Some(Duration::from_secs(2))
    );
}
