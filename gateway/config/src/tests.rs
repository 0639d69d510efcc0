use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use crate::*;

fn env(name: &str) -> Option<String> {
    let known = [
        ("PORT", "9000"),
        ("TOKEN", "s3cret${PORT}"),
        ("HOME", "/home/ann"),
    ];
    known
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, value)| (*value).to_owned())
}

/// An error comes without the scratch folder.
fn read(name: &str, text: &str) -> Result<Loaded, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    load(&path, &env).map_err(|error| {
        error
            .to_string()
            .replace(&format!("{}/", folder.path().display()), "")
    })
}

fn token(text: &str) -> String {
    read("c.yaml", text)
        .unwrap()
        .config
        .gateway
        .auth
        .token
        .unwrap()
        .expose()
        .to_owned()
}

#[test]
fn both_syntaxes_load_however_they_were_saved() {
    let yaml =
        "gateway:\n  port: ${PORT}\n  bind: LAN\nmessages:\n  queue: {mode: Steer}\nsession:\n";
    let json =
        "// mine\n{gateway: {port: '${PORT}', bind: 'LAN',},\nmessages: {queue: {mode: 'steer'}}}";
    let clean = read("c.yaml", yaml).unwrap();
    assert_eq!(clean.config.gateway.port, Some(9000));
    assert_eq!(clean.config.bind(), Some([0, 0, 0, 0].into()));
    assert_eq!(clean.config.queue_mode(), QueueMode::Steer);
    for (name, text) in [("c.YML", yaml), ("c.JSON", json), ("c.json5", json)] {
        assert_eq!(
            read(name, &format!("\u{feff}{}", text.replace('\n', "\r\n")))
                .unwrap()
                .config,
            clean.config
        );
    }
    for (name, text) in [
        ("c.yaml", ""),
        ("c.yaml", "# none\n"),
        ("c.json", "\n"),
        ("c.json", "// none"),
    ] {
        let Loaded {
            config, warnings, ..
        } = read(name, text).unwrap();
        assert_eq!(config, Config::default());
        assert!(warnings[0].ends_with("is empty, so every setting has its default"));
    }
}

#[test]
fn a_secret_is_read_as_it_was_meant() {
    assert_eq!(
        token("gateway: {auth: {token: 'a${TOKEN}$${PORT}'}}"),
        "as3cret${PORT}${PORT}"
    );
    assert_eq!(
        token("gateway: {auth: {token: {source: env, provider: default, id: PORT}}}"),
        "9000"
    );
    for typed in [
        "123456",
        "0x10",
        "007",
        "1e5",
        "4.10",
        "True",
        "123456789012345678901234567890",
    ] {
        assert_eq!(
            token(&format!("gateway:\n  auth:\n    token: {typed}\n")),
            typed
        );
    }
}

#[test]
fn an_error_names_file_line_and_key_and_no_value() {
    let cases = [
        (
            "c.yaml",
            "\ngateway:\n  port: hunter2\n",
            "c.yaml:3: gateway.port: must be a whole number from 0 to 65535",
        ),
        (
            "c.json",
            "{\ngateway: {\nport: 70000}}",
            "c.json:3: gateway.port: must be a whole",
        ),
        (
            "c.yaml",
            "gateway:\n  auth:\n    mode: token\n    tokn: hunter2\n",
            "c.yaml:4: gateway.auth.tokn: is not supported",
        ),
        (
            "c.yaml",
            "gateway:\n  auth: {token:hunter2}\n",
            "c.yaml:2: gateway.auth.token…: is not supported",
        ),
        (
            "c.yaml",
            "gateway:\n  auth: hunter2\n",
            "c.yaml:2: gateway.auth: must be a mapping",
        ),
        (
            "c.yaml",
            "gateway:\n  auth:\n    token: ${NOPE}\n",
            "c.yaml:3: gateway.auth.token: the environment variable NOPE is not set",
        ),
        (
            "c.yaml",
            "gateway:\n  auth:\n    token: ''\n",
            "c.yaml:3: gateway.auth.token: must not be empty",
        ),
        (
            "c.yaml",
            "gateway:\n  auth:\n    token: !hunter2\n",
            "c.yaml:3: is not valid YAML",
        ),
        (
            "c.yaml",
            "gateway:\n  auth:\n    token: *hunter2\n",
            "c.yaml:3: is not valid YAML",
        ),
        (
            "c.yaml",
            "gateway:\n  auth:\n    token: hunter2\n    token: hunter2\n",
            "c.yaml:4: is not valid YAML",
        ),
        (
            "c.yaml",
            "gateway:\n  auth: {token: a, password: b}\n",
            "c.yaml:2: gateway.auth.mode: must be set",
        ),
        (
            "c.json",
            "{\ngateway: {auth: {token: hunter2}}}",
            "c.json:2: is not valid JSON5",
        ),
        (
            "c.yaml",
            "agents:\n  list:\n    - id: a\n    - id: A\n",
            "c.yaml:4: agents.list[1]: there is already",
        ),
        (
            "c.json",
            "{agents: {list: [\n{id: 'a'},\n{name: 'b'}]}}",
            "c.json:3: agents.list[1]: lacks the key id",
        ),
        (
            "c.yaml",
            "models: {providers: {p: {baseUrl: 'u:hunter2@h'}}}",
            "c.yaml:1: models.providers.p.baseUrl: must be a URL",
        ),
    ];
    let is_right = |error: &str, start| {
        error.starts_with(start) && !error.contains("hunter2") && !error.contains('\n')
    };
    let errors = cases.map(|(name, text, start)| (read(name, text).unwrap_err(), start));
    let wrong: Vec<_> = errors
        .iter()
        .filter(|(error, start)| !is_right(error, *start))
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn an_openclaw_file_loads_with_warnings() {
    let text = r#"{
      channels: {webchat: {textChunkLimit: 1}, telegram: {botToken: "${UNSET}"}},
      gateway: {prot: 1, bind: "custom", customBindHost: "10.0.0.2", auth: {token: "t", trustedProxy: {userHeader: "x-user", deviceAutoApprove: {enabled: true}}}},
      models: {providers: {google: {api: "google-vertex", apiKey: "${UNSET}"}}},
      agents: {
        defaults: {
          model: {primary: "opus", fallbacks: ["google/gemini"]}, workspace: "~/claw", timeoutSeconds: 30,
          models: {"anthropic/claude-opus-4-6": {alias: "Opus"}}, compaction: {keepRecentTokens: 5},
        },
        entries: {Coder: {model: "openai/gpt-5", workspace: "code", identity: {name: "Cody"}}, main: {}},
      },
    }"#;
    let Loaded {
        config,
        mut warnings,
        ..
    } = read("openclaw.json", text).unwrap();
    warnings.sort();
    let starts = [
        "channels.webchat: is retired",
        "gateway.auth.trustedProxy.deviceAutoApprove: is ignored",
        "gateway.prot: is not supported, and is ignored (did you mean port?)",
        "models.providers.google: cannot be used",
        "these keys are not supported, and are ignored: channels",
    ];
    assert_eq!(warnings.len(), starts.len(), "{warnings:#?}");
    assert!(
        warnings
            .iter()
            .zip(starts)
            .all(|(warning, start)| warning.starts_with(start)),
        "{warnings:#?}"
    );
    assert_eq!(config.bind(), Some([10, 0, 0, 2].into()));
    config.validate().unwrap();

    let [main, coder] = config.agents().try_into().unwrap();
    assert_eq!(main.model.as_deref(), Some("anthropic/claude-opus-4-6"));
    assert_eq!(main.fallbacks, ["google/gemini"]);
    assert_eq!(main.workspace.as_deref(), Some(Path::new("/home/ann/claw")));
    assert_eq!(
        (coder.id.as_str(), coder.name.as_deref()),
        ("coder", Some("Cody"))
    );
    assert_eq!(
        (coder.timeout, coder.keep_recent_tokens),
        (Duration::from_secs(30), Some(5))
    );
    assert!(coder.fallbacks.is_empty());
    assert!(coder.workspace.unwrap().starts_with(std::env::temp_dir()));

    let needs_it = read(
        "openclaw.json",
        &text.replace("\"opus\"", "\"google/gemini\""),
    )
    .unwrap();
    let error = needs_it.config.validate().unwrap_err().to_string();
    assert!(
        error.starts_with("agents.defaults.model: the provider \"google\" cannot be used"),
        "{error}"
    );
}

#[test]
fn a_providers_api_follows_from_its_name_and_address() {
    use Api::*;
    for (name, url, api) in [
        ("mine", "https://api.openai.com/v1", OpenAiResponses),
        ("mine", "https://mine.openai.azure.com/", AzureResponses),
        (
            "mine",
            "https://mine.openai.azure.com/openai/deployments/d?api-version=1",
            OpenAiCompletions,
        ),
        ("google", "http://proxy.test/v1", OpenAiCompletions),
        ("Ollama", "http://box.test:11434", Ollama),
    ] {
        let provider: ProviderConfig = serde_json::from_value(json!({"baseUrl": url})).unwrap();
        assert_eq!(provider.usable_api(name), Ok(api), "{url}");
    }
    let router = json!({"providers": {"router": {"models": [{"id": "deepseek/chat"}]}}});
    let models: ModelsConfig = serde_json::from_value(router).unwrap();
    assert_eq!(
        models.resolve("deepseek/chat"),
        Ok(("router", "deepseek/chat"))
    );
    assert_eq!(models.resolve("deepseek/other"), Ok(("deepseek", "other")));
}

/// The operator checks settings this way, and must not open files of its own pod.
#[test]
fn settings_from_no_file_open_no_file() {
    let tree = json!({
        "gateway": {"auth": {"token": {"source": "file", "id": "value"}}},
        "secrets": {"providers": {"default": {"source": "file", "path": "Cargo.toml", "mode": "singleValue"}}},
    });
    let token = from_json(&tree, &env).unwrap().config.gateway.auth.token;
    assert!(token.unwrap().expose().starts_with("${"));
    let error = from_json(&json!({"tools": {"$include": "Cargo.toml"}}), &env).unwrap_err();
    assert_eq!(error.to_string(), "$include: works only in a config file");
}

#[test]
fn endless_nesting_is_refused() {
    let error = read("c.json", &"[".repeat(100_000)).unwrap_err();
    assert_eq!(error, "c.json: nests more than 200 levels deep");
}

#[test]
fn the_marked_agent_is_the_default() {
    let config = read(
        "c.yaml",
        "agents: {list: [{id: a}, {id: b, default: true, thinkingDefault: off}]}",
    )
    .unwrap()
    .config;
    let agents: Vec<_> = config
        .agents()
        .into_iter()
        .map(|agent| (agent.id, agent.thinking))
        .collect();
    assert_eq!(
        agents,
        [
            ("b".to_owned(), Some(ThinkingLevel::Off)),
            ("a".to_owned(), None)
        ]
    );
    assert_eq!(Config::default().agents()[0].id, "main");
}

#[test]
fn variables_survive_a_round_trip_and_validation() {
    let written = json!({
        "gateway": {"bind": "${BIND}", "auth": {"token": "${TOKEN}"}},
        "models": {"providers": {"p": {"baseUrl": "${URL}"}}},
        "agents": {"defaults": {"model": "${MODEL}"}, "entries": {"a": {"model": {"primary": "p/m", "fallbacks": []}}}},
    });
    let config: Config = serde_json::from_value(written.clone()).unwrap();
    config.validate().unwrap();
    assert!(!format!("{config:?}").contains("TOKEN"));
    assert_eq!(serde_json::to_value(config).unwrap(), written);
}

#[test]
fn the_schema_is_structural_and_every_key_is_documented() {
    fn check(schema: &Value, manual: &str) {
        assert!(
            schema.get("type").is_some() || schema["x-kubernetes-preserve-unknown-fields"] == true,
            "{schema}"
        );
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            assert!(
                field.get("description").is_some() && manual.contains(name),
                "{name}"
            );
            check(field, manual);
        }
        for inner in ["items", "additionalProperties"]
            .iter()
            .filter_map(|key| schema.get(key))
        {
            check(inner, manual);
        }
    }
    let settings = schemars::generate::SchemaSettings::default()
        .with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<Config>();
    check(
        schema.as_value(),
        concat!(
            include_str!("../../../docs/configuration.md"),
            include_str!("../../../docs/accounts.md"),
            include_str!("../../../docs/models.md"),
            include_str!("../../../docs/schedules.md"),
            include_str!("../../../docs/slack.md"),
            include_str!("../../../docs/spend.md")
        ),
    );
}
