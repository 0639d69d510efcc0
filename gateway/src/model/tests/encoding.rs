use std::borrow::Cow;

use claw_config::ThinkingLevel;
use serde_json::{Value, json};

use super::catalog::models;
use crate::model::capabilities::profile::{Flag, Profile};
use crate::model::prompt::Prompt;
use crate::model::{Image, Message, Model, Request, wire};
use crate::transcript::{Reasoning, Reply, ToolCall};

const NO_FLAGS: &[Flag] = &[];
const ALTERNATING: &[Flag] = &[Flag::Alternates];

fn body(model: &Model, request: &Request, flags: &[Flag]) -> Value {
    let mut profile = Profile::clone(&model.profile());
    profile.flags.extend(flags);
    serde_json::from_str(&wire::encode(&Prompt::new(&profile, request))).unwrap()
}

fn for_openai(id: &str, request: &Request, flags: &[Flag]) -> Value {
    let models = models(json!({}), Some("http://127.0.0.1:1"), Some(id)).unwrap();
    body(&models.all()[0], request, flags)
}

fn for_anthropic(id: &str, request: &Request) -> Value {
    let models = models(json!({}), None, Some(&format!("anthropic/{id}"))).unwrap();
    body(&models.all()[0], request, NO_FLAGS)
}

fn request(messages: impl IntoIterator<Item = Message<'static>>) -> Request<'static> {
    Request {
        messages: messages.into_iter().collect(),
        ..Request::default()
    }
}

fn said(text: &str) -> Message<'static> {
    Message::Assistant(Cow::Owned(Reply::of_text(text)))
}

fn round(provider: &str, reasoning: Vec<Reasoning>, arguments: &str) -> [Message<'static>; 3] {
    let call = ToolCall::new("fn.look:0", "look", arguments);
    [
        Message::user("q"),
        Message::Assistant(Cow::Owned(Reply {
            provider: provider.into(),
            reasoning,
            tool_calls: vec![call],
            ..Reply::default()
        })),
        Message::ToolResult {
            call_id: "fn.look:0",
            text: "seen",
            is_error: false,
        },
    ]
}

#[test]
fn foreign_and_repeated_ids_become_valid_and_the_prefix_stays() {
    let first = round("other", vec![], "{\"q\":\"ab");
    let both = request([first.clone(), round("other", vec![], "{}")].concat());
    let messages = &for_openai("m", &both, NO_FLAGS)["messages"];
    for (at, id) in [(1, "fn_look_0"), (5, "fn_look_0_1")] {
        assert_eq!(messages[at]["tool_calls"][0]["id"], id);
        assert_eq!(messages[at + 1]["tool_call_id"], id);
    }
    assert_eq!(
        json!(messages.as_array().unwrap()[..3]),
        for_openai("m", &request(first), NO_FLAGS)["messages"]
    );

    let messages = &for_anthropic("c", &both)["messages"];
    assert_eq!(
        messages[1]["content"][0]["input"],
        json!({"invalid_arguments": "{\"q\":\"ab"})
    );
    assert_eq!(messages[2]["content"][0]["tool_use_id"], "fn_look_0");
    assert_eq!(
        messages[2]["content"][1],
        json!({"type": "text", "text": "q", "cache_control": {"type": "ephemeral"}})
    );
}

#[test]
fn reasoning_returns_only_to_its_provider() {
    let plain = Reasoning::Plain {
        field: "reasoning_content".into(),
        text: "r".into(),
    };
    let replayed = |provider, flags| {
        let request = request(round(provider, vec![plain.clone()], "{}"));
        for_openai("m", &request, flags)["messages"][1]["reasoning_content"].clone()
    };
    assert_eq!(replayed("custom", NO_FLAGS), "r");
    assert_eq!(replayed("other", NO_FLAGS), Value::Null);
    assert_eq!(replayed("custom", &[Flag::NoEarlierReasoning]), Value::Null);

    let signed = Reasoning::Signed {
        text: String::new(),
        signature: "sig".into(),
    };
    let body = |provider| {
        let request = Request {
            thinking: Some(ThinkingLevel::Low),
            ..request(round(provider, vec![signed.clone()], "{}"))
        };
        for_anthropic("claude-sonnet-4-20250514", &request)
    };
    let (own, foreign) = (body("anthropic"), body("other"));
    assert_eq!(
        own["messages"][1]["content"][0],
        json!({"type": "thinking", "thinking": "", "signature": "sig"})
    );
    assert_eq!(
        own["thinking"],
        json!({"type": "enabled", "budget_tokens": 2048})
    );
    assert_eq!(foreign["messages"][1]["content"][0]["type"], "tool_use");
    assert_eq!(foreign.get("thinking"), None);
}

#[test]
fn strict_templates_get_alternating_turns() {
    let messages = [
        said("note"),
        said("more"),
        Message::user("a"),
        said(" "),
        Message::System("rule"),
        Message::user("b"),
    ];
    let request = Request {
        system: "prompt",
        ..request(messages)
    };
    let expected = json!([
        {"role": "system", "content": "prompt"},
        {"role": "user", "content": "(The conversation begins.)"},
        {"role": "assistant", "content": "note\n\nmore"},
        {"role": "user", "content": "a\n\n[System message]\nrule\n\nb"},
    ]);
    assert_eq!(for_openai("m", &request, ALTERNATING)["messages"], expected);
    assert_eq!(
        for_openai("m", &request, NO_FLAGS)["messages"][3],
        json!({"role": "system", "content": "rule"})
    );
    let body = for_anthropic("c", &request);
    assert_eq!(body["system"][0]["cache_control"]["type"], "ephemeral");
    assert_eq!(
        body["messages"][2]["content"][1]["text"],
        "[System message]\nrule"
    );
}

#[test]
fn thinking_and_limits_suit_the_model() {
    let request = Request {
        thinking: Some(ThinkingLevel::High),
        max_tokens: Some(100),
        ..request([Message::user("q")])
    };
    let plain = for_openai("llama", &request, NO_FLAGS);
    assert_eq!(plain.get("reasoning_effort"), None);
    assert_eq!(plain["max_tokens"], 100);
    let reasoning = for_openai("o3", &request, NO_FLAGS);
    assert_eq!(reasoning["reasoning_effort"], "high");
    assert_eq!(reasoning["max_completion_tokens"], 8292);
    let claude = |id| for_anthropic(id, &request);
    assert_eq!(claude("claude-3-5-haiku-latest").get("thinking"), None);
    assert_eq!(claude("claude-haiku-4-5")["max_tokens"], 16_484);
    let adaptive = json!({"type": "adaptive"});
    assert_eq!(claude("claude-opus-4-7")["thinking"], adaptive);
}

#[test]
fn images_are_sent_inline() {
    let images = vec![Image {
        mime_type: "image/png",
        bytes: b"png",
    }];
    let request = request([Message::User {
        text: "".into(),
        images,
    }]);
    assert_eq!(
        for_openai("m", &request, NO_FLAGS)["messages"][0]["content"][0]["image_url"]["url"],
        "data:image/png;base64,cG5n"
    );
    assert_eq!(
        for_anthropic("c", &request)["messages"][0]["content"][0]["source"]["data"],
        "cG5n"
    );
}
