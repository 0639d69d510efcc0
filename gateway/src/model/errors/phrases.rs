//! Finds the message in a provider's error, and recognises the phrases in it.
//!
//! The functions that take text expect it in lower case.

use serde_json::Value;

/// The keys that hold an error's message, the most specific first.
#[rustfmt::skip]
const MESSAGE_KEYS: [&str; 12] = [
    "message", "status_msg", "msg", "error_msg", "errmsg", "error_message", "errormessage",
    "error_description", "detail", "blockreason", "reason", "error",
];
#[rustfmt::skip]
const CODE_KEYS: [&str; 6] = [
    "code", "status_code", "statuscode", "error_code", "errcode", "status",
];
/// The fields of an answer, whose text must not be taken for an error.
const ANSWER_KEYS: [&str; 4] = ["choices", "content", "delta", "output"];

/// Each of these alone means that the prompt is too long.
#[rustfmt::skip]
pub const OVERFLOW_PHRASES: &[&str] = &[
    "context_length_exceeded", "exceed_context_size", "context_window_exceeded",
    "contextwindowexceeded", "request_too_large", "context length", "context size",
    "context window", "context limit", "maximum model length", "max_model_len",
    "maximum prompt length", "input token count", "range of input length", "reduce the length",
    "reduce your prompt", "max message tokens",
];
/// So does one of these, with one of [`EXCESS_WORDS`] and none of [`OTHER_LIMITS`].
#[rustfmt::skip]
const PROMPT_WORDS: &[&str] = &[
    "token", "prompt", "input", "context", "message", "conversation", "history", "payload",
    "request body", "request entity", "request size", "request is", "request too",
    "sequence length", "text length", "上下文", "输入", "长度",
];
#[rustfmt::skip]
const EXCESS_WORDS: &[&str] = &[
    "too long", "too large", "too big", "too many", "exceed", "longer than", "larger than",
    "greater than", "more than", "less than", "at most", "overflow", "over the limit",
    "limit reached", "not fit", "maximum", "must be <", " range", "超过", "超出", "超长", "过长",
];
#[rustfmt::skip]
const OTHER_LIMITS: &[&str] = &[
    "image", "tool", "function", "call_id", "schema", "deadline", "timeout", "timed out",
    "budget_tokens", "cache_control", "temperature", "index", "retries", "concurren", "recursion",
    "api key", "expired", "quota", "role", "system message", "].id", "].name",
];
#[rustfmt::skip]
const CAP_NAMES: &[&str] = &[
    "max_tokens", "max_completion_tokens", "max_output_tokens", "max_new_tokens", "maxoutputtokens",
    "max tokens", "output tokens", "completion tokens", "in the completion", "for the completion",
    "in the output",
];
#[rustfmt::skip]
pub const RATE_WORDS: &[&str] = &[
    "rate limit", "rate_limit", "ratelimit", "too many requests", "throttl", "per min",
];
#[rustfmt::skip]
pub const UNPAID_WORDS: &[&str] = &[
    "insufficient_quota", "insufficient balance", "insufficient_balance", "account balance",
    "credit balance", "credits", "payment required", "budget has been exceeded", "余额", "欠费",
];
#[rustfmt::skip]
pub const REFUSAL_WORDS: &[&str] = &[
    "content_filter", "content_policy", "content management policy", "content exists risk",
    "data_inspection_failed", "blockreason",
];
/// A number after one of these is a limit, and not the size of the request.
const LIMIT_WORDS: [&str; 7] = [
    "maximum", "max", "limit", "context", "range", "allowed", "<=",
];
const WORDS_BEFORE_LIMIT: usize = 7;
const MIN_WINDOW: u64 = 1000;

pub fn has_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.contains(word))
}

/// The text of the error in `json`, at whatever depth.
pub fn message_of(json: &Value) -> Option<String> {
    let fields = match json {
        Value::String(text) => return Some(text.clone()).filter(|text| !text.trim().is_empty()),
        Value::Array(items) => return items.iter().find_map(message_of),
        Value::Object(fields) => fields,
        _ => return None,
    };
    let under = |name: &str| {
        let (_, value) = fields
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        message_of(value)
    };
    let mut nested = fields
        .iter()
        .filter(|(key, value)| !value.is_string() && !ANSWER_KEYS.contains(&key.as_str()));
    let mut message = Some(&json["error"])
        .filter(|it| it.is_object())
        .and_then(message_of)
        .or_else(|| MESSAGE_KEYS.into_iter().find_map(under))
        .or_else(|| nested.find_map(|(_, value)| message_of(value)))?;
    // OpenRouter puts the real error in `metadata.raw`, and FastAPI names the bad field in `loc`.
    let cause = json["metadata"]["raw"].as_str().map(|raw| {
        let parsed = serde_json::from_str(raw).unwrap_or_default();
        message_of(&parsed).unwrap_or_else(|| raw.to_owned())
    });
    if let Some(more) = cause.or(json.get("loc").map(Value::to_string)) {
        message += &format!(": {more}");
    }
    Some(message)
}

/// Whether `json`, which came under HTTP 200, says that it is an error.
pub fn is_error(json: &Value) -> bool {
    let is_failure = |(key, value): (&String, &Value)| match (key.to_lowercase().as_str(), value) {
        ("error" | "errors", value) => {
            let is_set = |field: &Value| !field.is_null() && field != "" && field != 0;
            message_of(value).is_some()
                || value.as_object().is_some_and(|it| it.values().any(is_set))
        }
        ("success", value) => value == false,
        ("type" | "object" | "status", Value::String(kind)) => {
            matches!(kind.as_str(), "error" | "failed")
        }
        (key, Value::Number(_) | Value::String(_)) if CODE_KEYS.contains(&key) => {
            let code = value.to_string().to_lowercase();
            !matches!(code.trim_matches('"'), "" | "0" | "200" | "ok" | "success")
        }
        _ => false,
    };
    match json {
        Value::Array(items) => items.iter().any(is_error),
        Value::Object(fields) => fields.iter().any(is_failure),
        _ => false,
    }
}

pub fn mentions_excess(message: &str) -> bool {
    has_any(message, EXCESS_WORDS)
}

pub fn mentions_cap(message: &str) -> bool {
    has_any(message, CAP_NAMES)
}

/// Whether its words suggest that the prompt is too long, without any of [`OVERFLOW_PHRASES`].
pub fn suggests_overflow(message: &str) -> bool {
    let prompt_words = ["prompt", "input", "messages", "total", "in request"];
    let only_cap = mentions_cap(message) && !has_any(message, &prompt_words);
    has_any(message, PROMPT_WORDS)
        && mentions_excess(message)
        && !only_cap
        && !has_any(message, OTHER_LIMITS)
}

/// Whether one request alone exceeds the limit of tokens per minute, so that waiting cannot help.
pub fn is_over_minute_limit(message: &str) -> bool {
    let after = |word| numbers(message.split_once(word)?.1).next();
    message.contains("tokens per min")
        && after("limit ")
            .zip(after("requested "))
            .is_some_and(|(limit, requested)| requested > limit)
}

pub fn numbers(message: &str) -> impl Iterator<Item = u64> {
    words(message).into_iter().filter_map(number)
}

/// The size of the window, where an overflow's message gives it.
pub fn stated_limit(message: &str) -> Option<u64> {
    let words = words(message);
    let size_at = |at: usize| number(words[at]).filter(|it| *it >= MIN_WINDOW);
    let follows = |at: usize, word: &str| words[..at].last() == Some(&word);
    let is_compared = |&at: &usize| follows(at, ">") || words.get(at + 1) == Some(&"maximum");
    let is_described = |&at: &usize| {
        let before = &words[at.saturating_sub(WORDS_BEFORE_LIMIT)..at];
        // In "exceeded by 1200", the number is the excess and not the limit.
        !follows(at, "by") && before.iter().any(|word| LIMIT_WORDS.contains(word))
    };
    let compared = (0..words.len()).filter(is_compared).find_map(size_at);
    compared.or_else(|| (0..words.len()).filter(is_described).find_map(size_at))
}

fn words(message: &str) -> Vec<&str> {
    let words = message.split(|c: char| !c.is_alphanumeric() && !"_-,.<>=".contains(c));
    words
        .map(|word| word.trim_matches([',', '.']))
        .filter(|word| !word.is_empty())
        .collect()
}

/// A comma either groups digits, as in `32,768`, or separates a range's ends, as in `[1,8192]`.
fn number(word: &str) -> Option<u64> {
    let (_, last) = word.rsplit_once(',').unwrap_or(("", word));
    match last.len() {
        3 => word.replace(',', "").parse().ok(),
        _ => last.parse().ok(),
    }
}
