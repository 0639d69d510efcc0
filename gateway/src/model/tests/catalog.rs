use claw_config::{Api, Config, ProviderConfig};
use serde_json::{Value, json};

use crate::model::http::endpoint::Endpoint;
use crate::model::{ModelFlags, Models};

pub fn models(config: Value, url: Option<&str>, model: Option<&str>) -> anyhow::Result<Models> {
    let config: Config = serde_json::from_value(config).unwrap();
    let flags = ModelFlags {
        url: url.map(Into::into),
        model: model.map(Into::into),
        ..ModelFlags::default()
    };
    Models::new(&config, &flags, &|name| {
        (name == "ANTHROPIC_API_KEY").then(|| "key".to_owned())
    })
}

fn chain(models: &Models) -> Vec<String> {
    let chain = models.of_agent("main").iter();
    chain.map(|model| model.reference()).collect()
}

#[test]
fn flags_beat_the_file_and_echo_is_the_last_resort() {
    let broken = || json!({"agents": {"defaults": {"model": "gone/model"}}});
    let unset = models(json!({}), None, None).unwrap();
    assert_eq!(chain(&unset), ["echo/echo"]);
    let flagged = models(broken(), None, Some("anthropic/c")).unwrap();
    assert_eq!(chain(&flagged), ["anthropic/c"]);
    let served = models(broken(), Some("http://127.0.0.1:1/v1"), Some("openai/oss")).unwrap();
    assert_eq!(chain(&served), ["custom/openai/oss"]);
    assert!(served.find("openai/oss").unwrap().takes_images());
    for (flag, cause) in [
        (None, "agents.defaults.model"),
        (Some("openai/g"), "OPENAI_API_KEY is not set"),
        (Some("g"), "--model-url"),
    ] {
        let error = format!("{:#}", models(broken(), None, flag).err().unwrap());
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn an_unusable_fallback_is_left_out_with_a_warning() {
    let model =
        json!({"primary": "anthropic/a", "fallbacks": ["openai/g", "anthropic/a", "anthropic/b"]});
    let config = json!({"agents": {"defaults": {"model": model}}});
    let models = models(config, None, None).unwrap();
    assert_eq!(chain(&models), ["anthropic/a", "anthropic/b"]);
    assert_eq!(models.warnings().len(), 1);
}

#[test]
fn credentials_are_hidden_in_each_form() {
    let settings = json!({
        "baseUrl": "http://ann:p%40ss@127.0.0.1:1/v1/?key=query-key",
        "apiKey": "sk-123\n",
        "headers": {"X-Team": "Token team-9"},
    });
    let settings: ProviderConfig = serde_json::from_value(settings).unwrap();
    let endpoint = Endpoint::new(Api::OpenAiCompletions, &settings).unwrap();
    assert_eq!(
        endpoint.address("/chat/completions"),
        "http://127.0.0.1:1/v1/chat/completions"
    );
    assert_eq!(
        endpoint.redact("bad sk-123 team-9 p@ss p%40ss query-key YW5uOnBAc3M="),
        "bad *** *** *** *** *** ***"
    );
}
