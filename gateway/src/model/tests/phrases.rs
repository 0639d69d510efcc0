use reqwest::header::HeaderMap;
use serde_json::json;

use crate::domain::ErrorKind;
use crate::model::errors::failure::Failure;
use crate::model::errors::phrases::stated_limit;

fn refused(message: &str) -> Failure {
    let body = json!({"error": {"message": message, "type": "invalid_request_error"}});
    Failure::of_response(400, &HeaderMap::new(), &body.to_string())
}

#[test]
fn an_overflow_is_known_in_many_wordings_with_its_limit() {
    #[rustfmt::skip]
    let cases = [
        ("<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]", Some(30_720)),
        ("prompt is too long: 213462 tokens > 200000 maximum", Some(200_000)),
        ("input length and `max_tokens` exceed context limit: 198157 + 21333 > 200000", Some(200_000)),
        ("This model's maximum context length is 32,768 tokens. However, you requested 40000 tokens (31808 in the messages, 8192 in the completion).", Some(32_768)),
        ("request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it", Some(8192)),
        ("The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).", Some(1_048_575)),
        ("Prompt contains 40000 tokens and 0 draft tokens, too large for model with 32768 maximum context length", Some(32_768)),
        ("prompt token count of 93854 exceeds the limit of 90000", Some(90_000)),
        ("Invalid request: Your request exceeded model token limit: 262144", Some(262_144)),
        ("Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000 `inputs` tokens", Some(4096)),
        ("Input validation error: `inputs` must have less than 4096 tokens. Given: 5000", None),
        ("Request too large for model on tokens per minute (TPM): Limit 6000, Requested 9000", Some(6000)),
        ("Please reduce the length of the messages or completion.", None),
        ("Prompt exceeds max length", None),
        ("Input is too long for requested model.", None),
        ("too many tokens: size limit exceeded by 11326 tokens", None),
        ("tokens in request more than max tokens allowed", None),
        ("Total tokens of image and text exceed max message tokens.", None),
        ("输入内容过长", None),
    ];
    for (message, limit) in cases {
        let failure = refused(message);
        assert_eq!(failure.kind, ErrorKind::ContextLength, "{message}");
        assert_eq!(stated_limit(&failure.error_text), limit, "{message}");
    }
}

/// A compaction loses detail, so it must not be started by these.
#[test]
fn other_limits_are_no_overflow() {
    for message in [
        "max_tokens is too large: 32768. This model supports at most 16384 completion tokens",
        "max_tokens: 64000 > 8192, which is the maximum allowed number of output tokens for claude",
        "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum",
        "Invalid 'messages[2].tool_calls[0].id': string too long. Expected maximum length 40",
        "Invalid 'tools': array too long. Expected an array with maximum length 128",
        "Rate limit reached on tokens per minute (TPM): Limit 6000, Used 5000, Requested 2000",
        "ThrottlingException: Too many tokens, please wait before trying again.",
        "You have exceeded your monthly token quota",
        "context deadline exceeded",
        "There may not be more than one system message",
        "Your credit balance is too low to access the API",
    ] {
        assert_ne!(refused(message).kind, ErrorKind::ContextLength, "{message}");
    }
}
