//! Reading a provider's error, wherever it is put and however it is worded.
//!
//! Except for [`message_of`], these functions take text in lower case.

use serde_json::Value;

/// Where providers put an error's text, the most telling first.
#[rustfmt::skip]
const MESSAGE_KEYS: [&str; 12] = [
    "message", "status_msg", "msg", "error_msg", "errmsg", "error_message", "errormessage",
    "error_description", "detail", "blockreason", "reason", "error",
];
#[rustfmt::skip]
const CODE_KEYS: [&str; 6] = [
    "code", "status_code", "statuscode", "error_code", "errcode", "status",
];
/// An answer's own fields, whose text is no complaint.
const ANSWER_KEYS: [&str; 4] = ["choices", "content", "delta", "output"];

/// Each of these alone means that the prompt is too long.
#[rustfmt::skip]
const OVERFLOW_PHRASES: &[&str] = &[
    "context_length_exceeded", "exceed_context_size", "context_window_exceeded",
    "contextwindowexceeded", "request_too_large", "context length", "context size",
    "context window", "context limit", "maximum model length", "max_model_len",
    "maximum prompt length", "input token count", "range of input length", "reduce the length",
    "reduce your prompt", "max message tokens",
];
/// So does one of these, together with one of [`EXCESS_WORDS`] and none of [`OTHER_LIMITS`].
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
const RATE_WORDS: &[&str] = &[
    "rate limit", "rate_limit", "ratelimit", "too many requests", "throttl", "per min",
];
#[rustfmt::skip]
const UNPAID_WORDS: &[&str] = &[
    "insufficient_quota", "insufficient balance", "insufficient_balance", "account balance",
    "credit balance", "credits", "payment required", "budget has been exceeded", "余额", "欠费",
];
#[rustfmt::skip]
const REFUSAL_WORDS: &[&str] = &[
    "content_filter", "content_policy", "content management policy", "content exists risk",
    "data_inspection_failed", "blockreason",
];
/// A number after one of these is a limit, and not the size of the request.
const LIMIT_WORDS: [&str; 7] = [
    "maximum", "max", "limit", "context", "range", "allowed", "<=",
];
const WORDS_BEFORE_LIMIT: usize = 7;
const MIN_WINDOW: u64 = 1000;

pub fn says(text: &str, words: &[&str]) -> bool {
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
    let named = |name: &&str| {
        fields
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
    };
    let mut nested = fields
        .iter()
        .filter(|(key, value)| !value.is_string() && !ANSWER_KEYS.contains(&key.as_str()));
    let own = || {
        MESSAGE_KEYS
            .iter()
            .filter_map(named)
            .find_map(|(_, value)| message_of(value))
    };
    let mut message = Some(&json["error"])
        .filter(|it| it.is_object())
        .and_then(message_of)
        .or_else(own)
        .or_else(|| nested.find_map(|(_, value)| message_of(value)))?;
    // OpenRouter's message is "Provider returned error", and FastAPI's names no field.
    let raw = json["metadata"]["raw"].as_str();
    let cause = raw.map(|raw| {
        serde_json::from_str(raw)
            .ok()
            .as_ref()
            .and_then(message_of)
            .unwrap_or_else(|| raw.to_owned())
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
            message_of(value).is_some()
                || value
                    .as_object()
                    .is_some_and(|it| it.values().any(|it| !it.is_null() && it != "" && it != 0))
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

pub fn says_too_much(message: &str) -> bool {
    says(message, EXCESS_WORDS)
}

/// Whether it speaks of the cap on the answer.
pub fn names_cap(message: &str) -> bool {
    says(message, CAP_NAMES)
}

pub fn is_overflow(body: &str) -> bool {
    says(body, OVERFLOW_PHRASES)
}

/// Whether it says, in any words, that there is too much of the prompt.
pub fn suggests_overflow(message: &str) -> bool {
    let only_cap = names_cap(message)
        && !says(
            message,
            &["prompt", "input", "messages", "total", "in request"],
        );
    says(message, PROMPT_WORDS)
        && says_too_much(message)
        && !only_cap
        && !says(message, OTHER_LIMITS)
}

pub fn is_rate_limit(body: &str) -> bool {
    says(body, RATE_WORDS)
}

pub fn is_unpaid(body: &str) -> bool {
    says(body, UNPAID_WORDS)
}

pub fn is_refusal(body: &str) -> bool {
    says(body, REFUSAL_WORDS)
}

/// One request that is larger than all that the plan allows in a minute, so that waiting cannot help.
pub fn is_over_minute_limit(message: &str) -> bool {
    let after = |word| numbers(message.split_once(word)?.1).next();
    message.contains("tokens per min")
        && after("limit ")
            .zip(after("requested "))
            .is_some_and(|(limit, requested)| requested > limit)
}

/// The whole numbers that stand as words.
pub fn numbers(message: &str) -> impl Iterator<Item = u64> {
    words(message).into_iter().filter_map(number)
}

/// The size of the window, where an overflow's message gives it.
pub fn stated_limit(message: &str) -> Option<u64> {
    let words = words(message);
    let sizes = || {
        (0..words.len())
            .filter_map(|at| Some((at, number(words[at]).filter(|it| *it >= MIN_WINDOW)?)))
    };
    let compared = sizes()
        .find(|(at, _)| words[..*at].last() == Some(&">") || words.get(at + 1) == Some(&"maximum"));
    let described = || {
        // "exceeded by 1200" is the excess.
        sizes()
            .filter(|(at, _)| words[..*at].last() != Some(&"by"))
            .find(|(at, _)| {
                words[at.saturating_sub(WORDS_BEFORE_LIMIT)..*at]
                    .iter()
                    .any(|word| LIMIT_WORDS.contains(word))
            })
    };
    compared.or_else(described).map(|(_, size)| size)
}

fn words(message: &str) -> Vec<&str> {
    let words = message.split(|c: char| !c.is_alphanumeric() && !"_-,.<>=".contains(c));
    words
        .map(|word| word.trim_matches([',', '.']))
        .filter(|word| !word.is_empty())
        .collect()
}

/// A comma either groups digits, as in `32,768`, or parts the ends of a range, as in `[1,8192]`.
fn number(word: &str) -> Option<u64> {
    let (_, last) = word.rsplit_once(',').unwrap_or(("", word));
    if last.len() == 3 {
        word.replace(',', "").parse()
    } else {
        last.parse()
    }
    .ok()
}
