//! Several agents, their models, and their workspaces' start-up files.

use std::fs;

use claw_tests::{model::Answer, *};
use serde_json::json;

use crate::attachments::image;

on_both!(own:
    start_up_files_make_a_stable_system_prompt_within_their_limits,
    each_agent_and_session_has_its_own_model,
);

async fn system_prompt(client: &Client, key: &str) -> String {
    let run = client.turn(key, "ok").await;
    let request = run.request(0).await.body;
    assert_has!(request["messages"][0], {"role": "system"});
    assert_eq!(texts(&request).last(), Some(&run.cue));
    // What follows is the date.
    texts(&request)[0]
        .rsplit_once("\n\n# Context")
        .unwrap()
        .0
        .to_owned()
}

async fn start_up_files_make_a_stable_system_prompt_within_their_limits(plan: Plan) {
    let (small, large) = (scratch_dir(), scratch_dir());
    for (name, text) in [
        ("AGENTS.md", "\u{feff}Be\r\nbrief."),
        ("soul.md", "Kind."),
        ("BOOTSTRAP.md", "Say hello."),
        ("README.md", "Unread."),
    ] {
        fs::write(small.path().join(name), text).unwrap();
    }
    let long_files = [
        ("AGENTS.md", "α"),
        ("SOUL.md", "β"),
        ("IDENTITY.md", "γ"),
        ("USER.md", "δ"),
        ("TOOLS.md", "ε"),
    ];
    for ((name, letter), count) in long_files
        .into_iter()
        .zip([25_000, 20_000, 15_000, 9000, 10])
    {
        fs::write(large.path().join(name), letter.repeat(count)).unwrap();
    }
    let config = json!({"agents": {"entries": {
        "main": {"workspace": small.path()},
        "large": {"workspace": large.path()},
        "tight": {"workspace": large.path(), "bootstrapMaxChars": 3, "bootstrapTotalMaxChars": 7},
    }}});
    let gateway = plan.config(config).start().await;
    let [client] = gateway.clients().await;

    let prompt = system_prompt(&client, "main").await;
    let context = "# Project Context\n\n## AGENTS.md\n\nBe\nbrief.\n\n## SOUL.md\n\nKind.";
    assert!(
        prompt.ends_with(&format!("{context}\n\n## BOOTSTRAP.md\n\nSay hello.")),
        "{prompt}"
    );
    for key in ["main", "a", "b", "c", "d", "e"] {
        assert_eq!(system_prompt(&client, key).await, prompt);
    }
    fs::remove_file(small.path().join("BOOTSTRAP.md")).unwrap();
    assert!(system_prompt(&client, "main").await.ends_with(context));

    for (key, kept) in [
        ("agent:large:x", [20_000, 20_000, 15_000, 5000, 0]),
        ("agent:tight:x", [3, 3, 1, 0, 0]),
    ] {
        let prompt = system_prompt(&client, key).await;
        assert_eq!(
            long_files.map(|(_, letter)| prompt.matches(letter).count()),
            kept
        );
        assert!(prompt.contains("Bootstrap Context Notice"));
    }
    let report = client.command("agent:large:x", "/context").await;
    assert!(
        report.contains("`AGENTS.md`: 20000 of 25000") && report.contains("`TOOLS.md`: 0 of 10"),
        "{report}"
    );
}

async fn each_agent_and_session_has_its_own_model(plan: Plan) {
    let models = json!([{"id": "plain"}, {"id": "wise", "reasoning": true, "input": ["text", "image"]}, {"id": "spare"}]);
    let config = json!({
        "models": {"providers": {"p": {"baseUrl": "${MODEL_URL}", "models": models}}},
        "agents": {
            "defaults": {"model": {"primary": "p/plain", "fallbacks": ["p/spare"]}},
            "list": [{"id": "main"}, {"id": "sage", "name": "Sage", "model": "p/wise", "thinkingDefault": "low"}],
        },
    });
    let gateway = plan.config(config).start().await;
    let [a, b] = gateway.clients().await;
    assert_has!(a.call("agents.list", json!({})).await, {"defaultId": "main", "agents": [
        {"id": "main", "model": {"primary": "p/plain", "fallbacks": ["p/spare"]}},
        {"id": "sage", "name": "Sage", "model": {"primary": "p/wise", "fallbacks": []}},
    ]});
    assert_has!(a.call("models.list", json!({})).await["models"], [
        {"id": "plain", "thinkingLevels": [{"id": "off"}]}, {"id": "spare"}, {"id": "wise", "reasoning": true},
    ]);
    let asked = async |run: Run| {
        let run = b.start(run).await;
        b.ends(&run, "final", "ok").await;
        run.requests().pop().unwrap().body
    };
    let ok = |key| Run::answering(key, "ok");
    assert_has!(asked(ok("x").with("thinking", "high")).await, {"model": "plain", "reasoning_effort": null});
    assert_has!(asked(ok("x").with("agentId", "Sage")).await, {"model": "wise", "reasoning_effort": "low"});
    assert_has!(a.call("sessions.list", json!({"agentId": "sage"})).await, {"totalCount": 1, "sessions": [{"key": "agent:sage:x"}]});
    a.refused("chat.send", ok("agent:nobody:x").params.clone())
        .await;
    let refusal = a
        .refused(
            "chat.send",
            ok("x").with("attachments", image()).params.clone(),
        )
        .await;
    assert_has!(refusal, {"message": "the model p/plain does not take images"});

    a.call(
        "sessions.patch",
        json!({"key": "x", "model": "wise", "thinkingLevel": "HIGH"}),
    )
    .await;
    assert_has!(asked(ok("x").with("attachments", image())).await, {"model": "wise", "reasoning_effort": "high"});
    assert_has!(asked(ok("x").with("thinking", "medium")).await, {"reasoning_effort": "medium"});
    a.refused("sessions.patch", json!({"key": "x", "model": "p/unlisted"}))
        .await;
    a.call("sessions.patch", json!({"key": "x", "model": null}))
        .await;
    let request = asked(ok("x")).await;
    assert_has!(request, {"model": "plain"});
    assert!(!request.to_string().contains("image_url"));

    let fallen_back = asked(Run::new(
        "x",
        [Answer::failure(401, "no"), Answer::text("ok")],
    ))
    .await;
    assert_has!(fallen_back, {"model": "spare"});
    assert_has!(items(&a.history("x").await["messages"]).last().unwrap(), {"model": "spare"});
    assert_has!(asked(ok("x")).await, {"model": "plain"});
    let run = a.start(Run::new("x", [Answer::failure(401, "no")])).await;
    assert_has!(b.ending(&run.id).await, {"state": "error"});
    assert_eq!(run.requests().len(), 2);
    let error = b.ending(&run.id).await["errorMessage"].take();
    assert_has!(a.history("x").await["sessionInfo"], {"status": "failed", "lastRunError": error, "thinkingDefault": "off"});
}
