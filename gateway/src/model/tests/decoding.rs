use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use crate::domain::ErrorKind;
use crate::model::errors::failure::Failure;
use crate::model::wire::anthropic::Events;
use crate::model::wire::decode::Decoder;
use crate::model::wire::openai::Chunks;
use crate::transcript::{Reasoning, Reply, StopReason, Usage};

const DONE: &str = "[DONE]";
const STOP: &str = r#"{"choices":[{"finish_reason":"stop"}]}"#;

fn decode<D: Decoder>(events: &[&str]) -> Result<Reply, Failure> {
    let (mut decoder, mut streamed) = (D::default(), String::new());
    for event in events {
        decoder.decode(event, &mut |text| streamed += text)?;
    }
    let reply = decoder.finish()?;
    assert_eq!(reply.text, streamed);
    Ok(reply)
}

fn usage(input: u64, output: u64, cache_read: u64) -> Option<Usage> {
    Some(Usage {
        input,
        output,
        cache_read,
        cache_write: 0,
    })
}

fn delta(json: &str) -> String {
    format!(r#"{{"choices":[{{"delta":{json}}}]}}"#)
}

fn fragment(index: u8, id: &str, name: &str, arguments: &str) -> Value {
    json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}})
}

/// Each call as its name and arguments.
fn calls(fragments: &[Value]) -> Vec<String> {
    let event = delta(&json!({"tool_calls": fragments}).to_string());
    let reply = decode::<Chunks>(&[&event, DONE]).unwrap();
    assert_eq!(reply.stop_reason, StopReason::ToolUse);
    let ids: std::collections::HashSet<_> = reply.tool_calls.iter().map(|call| &call.id).collect();
    assert_eq!(ids.len(), reply.tool_calls.len());
    let calls = reply.tool_calls.into_iter();
    calls.map(|call| call.name + &call.arguments).collect()
}

#[test]
fn usage_after_the_finish_counts_and_none_is_unknown() {
    let text = delta(r#"{"content":"hi","reasoning_content":"r","reasoning":"r"}"#);
    let counts = r#"{"choices":null,"usage":{"prompt_tokens":11,"completion_tokens":3,"prompt_tokens_details":{"cached_tokens":4}}}"#;
    let reply = decode::<Chunks>(&[&text, STOP, counts, DONE]).unwrap();
    assert_eq!(reply.usage, usage(7, 3, 4));
    let reasoning = Reasoning::Plain {
        field: "reasoning_content".into(),
        text: "r".into(),
    };
    assert_eq!(reply.reasoning, [reasoning]);
    assert_eq!(decode::<Chunks>(&[&text, DONE]).unwrap().usage, None);
}

#[test]
fn a_cut_stream_or_an_error_event_fails() {
    let text = delta(r#"{"content":"hi"}"#);
    assert!(decode::<Chunks>(&[&text]).unwrap_err().is_transient);
    let error = r#"{"error":{"code":401,"message":"no"}}"#;
    let failure = decode::<Chunks>(&[&text, error]).unwrap_err();
    assert_eq!(failure.problem, "reported an error: no");
    assert!(!failure.is_transient);
    let overloaded =
        r#"{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}"#;
    assert!(decode::<Events>(&[overloaded]).unwrap_err().is_transient);
}

#[test]
fn text_comes_in_odd_shapes() {
    let first = delta(r#"{"content":"a\ud83d"}"#);
    let second = delta(r#"{"content":"\ude00\u0000"}"#);
    let parts = delta(
        r#"{"content":[{"type":"thinking"},{"type":"text","text":"x","isReasoning":true},{"type":"text","text":"b"}]}"#,
    );
    let reply = decode::<Chunks>(&[&first, &second, &parts, STOP]).unwrap();
    assert_eq!(reply.text, "a😀\0b");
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
        let first = fragment(0, first, "a", "{\"x\":1}");
        assert_eq!(calls(&[first, fragment(0, second, "b", "{}")]), expected);
    }
    let nested = ["{\"x\":", "{}}"].map(|arguments| fragment(0, "1", "a", arguments));
    assert_eq!(calls(&nested), ["a{\"x\":{}}"]);
    let unquoted = json!({"function": {"name": "a", "arguments": {"x": 1}}});
    assert_eq!(calls(&[unquoted]), ["a{\"x\":1}"]);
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
    let reply = decode::<Events>(&events).unwrap();
    assert_eq!(reply.text, "hi");
    assert_eq!(reply.stop_reason, StopReason::ToolUse);
    let reasoning = Reasoning::Signed {
        text: String::new(),
        signature: "sig".into(),
    };
    assert_eq!(reply.reasoning, [reasoning]);
    let arguments = Vec::from_iter(reply.tool_calls.iter().map(|call| &call.arguments));
    assert_eq!(arguments, ["{}", "{\"x\":1}"]);
    assert_eq!(reply.usage, usage(5, 8, 9));
    assert!(decode::<Events>(&events[..10]).is_err());
}

#[test]
fn failures_are_told_apart() {
    use ErrorKind::{ContextLength, RateLimit, Unknown};
    let classify = |status, body: &str| {
        let failure = Failure::of_response(status, &HeaderMap::new(), body);
        (failure.kind, failure.is_transient)
    };
    for body in [
        r#"{"error":{"message":"Too long","code":"context_length_exceeded"}}"#,
        r#"{"error":{"message":"prompt is too long: 9 tokens > 8 maximum"}}"#,
        r#"{"error":{"message":"request exceeds the available context size"}}"#,
        r#"{"message":"This model's maximum context length is 8 tokens"}"#,
    ] {
        assert_eq!(classify(400, body), (ContextLength, false), "{body}");
    }
    assert_eq!(classify(429, "slow down"), (RateLimit, true));
    let unpaid = r#"{"error":{"code":"insufficient_quota"}}"#;
    assert_eq!(classify(429, unpaid), (RateLimit, false));
    assert_eq!(classify(401, ""), (Unknown, false));
    assert_eq!(classify(529, ""), (Unknown, true));
    let headers = HeaderMap::from_iter([(reqwest::header::RETRY_AFTER, 2.into())]);
    let failure = Failure::of_response(429, &headers, "");
    assert_eq!(failure.retry_after, Some(Duration::from_secs(2)));
}
