use std::collections::HashSet;
use std::convert::Infallible;

use super::*;
use crate::fuzz;
use crate::model::wire::{anthropic, openai, responses};

const OPENAI: &[&str] = &[
    r#": keep-alive

data: {"choices":[{"delta":{"content":"a\ud83d","reasoning_content":"r"}}]}

data: {"choices":[{"delta":{"content":"\ude00é"},"finish_reason":"stop"}]}

data: {"choices":null,"usage":{"prompt_tokens":11,"completion_tokens":3,"prompt_tokens_details":{"cached_tokens":4}}}

data: [DONE]

"#,
    r#"data: {"choices":[{"delta":{"tool_calls":[{"index":0,"id":"1","function":{"name":"a","arguments":"{"}}]}}]}

data: {"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"}"}},{"index":1,"id":"1","function":{"name":"b","arguments":{"x":1}}}]}}]}

data: {"choices":[{"delta":{"content":[{"type":"text","text":"b"}],"refusal":"no"},"finish_reason":"tool_calls"}]}

"#,
    "data: {\"error\":{\"code\":429,\"message\":\"try again in 2.5s\"}}\r\n\r\n",
];

const ANTHROPIC: &[&str] = &[
    r#"event: message_start
data: {"type":"message_start","message":{"usage":{"input_tokens":5,"output_tokens":1,"cache_read_input_tokens":9}}}

data: {"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}

data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"hé\ud83d"}}

data: {"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":8}}

data: {"type":"message_stop"}

"#,
    r#"data: {"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":"t"}}

data: {"type":"content_block_delta","index":0,"delta":{"type":"signature_delta","signature":"s"}}

data: {"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"1","name":"a","input":{}}}

data: {"type":"content_block_delta","index":1,"delta":{"type":"input_json_delta","partial_json":"{}"}}

data: {"type":"message_delta","delta":{"stop_reason":"tool_use"}}

"#,
    "data: {\"type\":\"error\",\"error\":{\"type\":\"overloaded_error\",\"message\":\"Overloaded\"}}\n\n",
];

const RESPONSES: &[&str] = &[
    r#"data: {"type":"response.output_item.done","output_index":0,"item":{"type":"reasoning","id":"rs_1","summary":[],"encrypted_content":"e"}}

data: {"type":"response.output_text.delta","output_index":1,"delta":"hé\ud83d"}

data: {"type":"response.output_item.done","output_index":2,"item":{"type":"message","phase":"final_answer","content":[{"text":"b"}]}}

data: {"type":"response.output_item.added","output_index":3,"item":{"type":"function_call","call_id":"1","name":"a"}}

data: {"type":"response.function_call_arguments.delta","output_index":3,"delta":"{}{'x':1,}"}

data: {"type":"response.completed","response":{"usage":{"input_tokens":5,"output_tokens":1}}}

"#,
    r#"{"base_resp":{"status_code":1008,"status_msg":"range of input length should be [1,30720]"}}"#,
];

/// Returns `None` if the stream is refused.
async fn read<D: Decoder>(body: &[u8], chunk_bytes: usize) -> Option<()> {
    let mut decoder = D::default();
    let chunks = body.chunks(chunk_bytes).map(<[u8]>::to_vec);
    let chunks = Vec::from_iter(chunks.map(Ok::<_, Infallible>));
    let body = reqwest::Body::wrap_stream(futures_util::stream::iter(chunks));
    let (response, mut streamed) = (axum::http::Response::new(body).into(), String::new());
    let mut on_text = |text: &str| streamed += text;
    let never = Duration::from_secs(3600);
    read_answer(response, never, &mut decoder, &mut on_text)
        .await
        .ok()?;
    let reply = decoder.finish().ok()?;
    assert_eq!(reply.text, streamed);
    let mut ids = HashSet::new();
    for call in &reply.tool_calls {
        assert!(!call.name.is_empty() && !call.id.is_empty() && ids.insert(&call.id));
    }
    Some(())
}

#[test]
fn a_stream_gives_the_text_that_it_showed_or_fails() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().build().unwrap();
    let mut replies = [0, 0, 0];
    let samples = [OPENAI, ANTHROPIC, RESPONSES].concat();
    fuzz::run("provider streams", &samples, |body, random| {
        let chunk_bytes = 1 << random.u8(2..12);
        let results = [
            runtime.block_on(read::<openai::Chunks>(body, chunk_bytes)),
            runtime.block_on(read::<anthropic::Events>(body, chunk_bytes)),
            runtime.block_on(read::<responses::Events>(body, chunk_bytes)),
        ];
        for (count, result) in replies.iter_mut().zip(results) {
            *count += usize::from(result.is_some());
        }
    });
    assert!(
        !replies.contains(&0),
        "no mutation was a whole stream: {replies:?}"
    );
}
