//! Which commands run unasked, and which are refused.

use super::*;

on_both!(own: an_allowlist_admits_only_what_the_text_proves, a_tenants_admin_sets_rules_within_the_operators, rules_with_an_unknown_key_are_refused);

const ADMITTED: &[&str] = &[
    "echo a",
    "  echo 'a; $(id) `id` > b' \"c | d\" é  ",
    "echo a | cat && echo b || echo c; echo d\n\necho e\n",
    "'ec'ho --x=1,2 -n 12 a@b.c/d%+: \"\" ''",
    "echo *.none",
    "/usr/bin/cat /dev/null",
    "basename safe/a",
];

const MISSED: &[&str] = &[
    "id",
    "echo a; id",
    "echo a && id",
    "echo a || id",
    "echo a | id",
    "echo a & id",
    "echo a &",
    "echo a |& id",
    "echo a\nid",
    "echo a\n\\id",
    "echo a\n'id'",
    "echo a\n\"id\"",
    "echo a\r\nid",
    "echo a \\\n b",
    "echo a #'\nid #'",
    "echo a#b;id",
    "echo $(id)",
    "echo \"$(id)\"",
    "echo a$(id)",
    "echo `id`",
    "echo \"`id`\"",
    "echo $((1))",
    "echo $HOME",
    "echo \"${a:=b}\"",
    "echo $'\\''; id; echo \\'",
    "echo \\'; id; echo \\'",
    "echo \"\\\\\"; id; echo \"\"",
    "echo <(id)",
    "echo {a,b}",
    "echo ~",
    "echo a > b",
    "echo a>>b",
    "echo a 2>&1",
    "> b echo a",
    "cat < b",
    "cat <<E\n$(id)\nE",
    "cat <<< a",
    "A=b echo a",
    "PATH=. echo a",
    "PATH=.; echo a",
    "export PATH=.; echo a",
    "echo() { id; }; echo a",
    "(id)",
    "{ id; }",
    "! id",
    "if echo a; then id; fi",
    "for a in b; do id; done",
    "eval id",
    "command id",
    "exec id",
    "cd /; echo a",
    "./echo a",
    "/tmp/echo a",
    "/usr/bin/../bin/cat /dev/null",
    "ech? a",
    "echo\u{a0}a",
    "echo 'a",
    "echo a |",
    ";",
    "basename other/a",
    "basename safe/*",
];

async fn an_allowlist_admits_only_what_the_text_proves(plan: Plan) {
    let allowlist = json!([{"pattern": "echo"}, {"pattern": "/usr/bin/ca?"}, {"pattern": "basename", "argPattern": "^safe/"}]);
    let config = json!({"tools": {"exec": {"mode": "allowlist", "allowlist": allowlist}}});
    let (gateway, _folder) = start(plan, config).await;
    let [a] = gateway.clients_with(["solo"]).await;
    for (commands, is_missed) in [(ADMITTED, false), (MISSED, true)] {
        let run = start_calls(
            &a,
            &new_session(),
            &Vec::from_iter(commands.iter().map(|it| exec(it))),
        )
        .await;
        let results = told(&a, &run).await;
        assert_eq!(results.len(), commands.len());
        for (command, result) in commands.iter().zip(results) {
            assert_eq!(
                result.starts_with("Exec denied (allowlist miss)"),
                is_missed,
                "{command:?}: {result}"
            );
        }
    }

    // Where nobody is asked, a named tenant's admin can only narrow the list.
    let [lead, owner] = gateway.clients_with(["lead", TOKEN]).await;
    for (admin, expected) in [(&lead, "Exec denied"), (&owner, "/a")] {
        let file = json!({"version": 1, "defaults": {"ask": "on-miss"}, "agents": {"*": {"allowlist": [{"pattern": "dirname"}]}}});
        admin
            .call("exec.approvals.set", json!({"file": file}))
            .await;
        let run = start_calls(admin, "main", &[exec("dirname /a/b")]).await;
        assert!(told(admin, &run).await[0].starts_with(expected));
    }
}

async fn a_tenants_admin_sets_rules_within_the_operators(plan: Plan) {
    let (gateway, _folder) = start(plan, json!({"tools": {"exec": {"mode": "ask"}}})).await;
    let [lead, ann, solo] = gateway.clients_with(["lead", "ann", "solo"]).await;
    let empty = lead.call("exec.approvals.get", json!({})).await;
    assert_has!(empty, {"exists": false, "file": {"version": 1}});
    let with = |rules: Value| json!({"file": {"version": 1, "agents": {"main": rules}}});
    let mut params = with(
        json!({"security": "full", "ask": "off", "allowlist": [{"id": "a", "pattern": "echo"}]}),
    );
    params["baseHash"] = empty["hash"].clone();
    assert_has!(ann.refused("exec.approvals.set", params.clone()).await, {"code": "FORBIDDEN"});
    let stored = lead.call("exec.approvals.set", params.clone()).await;
    assert_has!(lead.refused("exec.approvals.set", params).await, {"details": {"reason": "file-changed"}});
    for bad in [
        json!({"security": "none"}),
        json!({"allowlist": [{"pattern": "a", "argPattern": "("}]}),
        json!({"allowlist": vec![json!({"pattern": "a"}); 201]}),
    ] {
        assert_has!(lead.refused("exec.approvals.set", with(bad)).await, {"code": "INVALID_REQUEST"});
    }
    assert_eq!(lead.call("exec.approvals.get", json!({})).await, stored);

    let listed = start_calls(&ann, &new_session(), &[exec("echo hi")]).await;
    assert_eq!(told(&ann, &listed).await, ["hi"]);
    ask(&solo, "main", "echo hi").await;
    let (run, request) = ask(&ann, "main", "echo $(echo hi)").await;
    assert_has!(request["request"], {"security": "allowlist", "ask": "on-miss"});
    lead.call("exec.approvals.set", with(json!({"security": "deny"})))
        .await;
    decide(&ann, &request, "allow-once").await;
    assert!(told(&ann, &run).await[0].starts_with("Exec denied (security=deny)"));
}

async fn rules_with_an_unknown_key_are_refused(plan: Plan) {
    let (gateway, _folder) = start(plan, json!({})).await;
    let [lead] = gateway.clients_with(["lead"]).await;
    let entry = json!({"pattern": "touch", "argpattern": "^never$"});
    for (mut file, key) in [
        (json!({"default": {"security": "deny"}}), "default"),
        (json!({"defaults": {"Ask": "always"}}), "defaults.Ask"),
        (json!({"defaults": {"id": "a"}}), "defaults.id"),
        (
            json!({"defaults": {"allowlist": [entry]}}),
            "defaults.allowlist.0.argpattern",
        ),
        (
            json!({"agents": {"main": {"securty": "deny"}}}),
            "agents.main.securty",
        ),
        (
            json!({"agents": {"*": {"allowlist": [entry]}}}),
            "agents.*.allowlist.0.argpattern",
        ),
    ] {
        file["version"] = 1.into();
        let message = format!("the rules cannot be used: {key} is not a known key");
        assert_has!(lead.refused("exec.approvals.set", json!({"file": file})).await, {"code": "INVALID_REQUEST", "message": message});
    }
    assert_has!(lead.call("exec.approvals.get", json!({})).await, {"exists": false});

    let of_openclaw = json!({
        "version": 1, "socket": {"path": "a", "token": "b"},
        "defaults": {"security": "full", "ask": "off", "askFallback": "deny", "autoAllowSkills": false},
        "agents": {"main": {
            "askFallback": "deny", "autoAllowSkills": true,
            "mcpTools": [{"server": "a", "tool": "b", "source": "allow-always", "addedAt": 1}],
            "allowlist": [{
                "id": "a", "pattern": "ls", "argPattern": "^$", "source": "allow-always", "commandText": "ls",
                "lastUsedAt": 1, "lastUsedCommand": "ls", "lastResolvedPath": "/bin/ls",
            }],
        }},
    });
    let stored = lead
        .call("exec.approvals.set", json!({"file": of_openclaw}))
        .await;
    assert_eq!(stored["file"]["agents"], of_openclaw["agents"]);
}

#[tokio::test]
async fn a_costly_allowlist_takes_bounded_time_and_only_its_tenants_share() {
    let exec_config = json!({"mode": "ask", "allowlist": [{"pattern": "dirname"}]});
    let (gateway, _folder) = start(
        Plan::new(Shape::Single),
        json!({"tools": {"exec": exec_config}}),
    )
    .await;
    let [lead, solo] = gateway.clients_with(["lead", "solo"]).await;
    let listing =
        |entries: Vec<Value>| json!({"file": {"version": 1, "defaults": {"allowlist": entries}}});
    let echo = |arguments: &str| json!({"pattern": "echo", "argPattern": arguments});
    let nested = format!("{}{}", "{a,".repeat(250), "}".repeat(250));
    for large in [
        echo(r"\w{20}"),
        echo(&"a".repeat(1025)),
        json!({"pattern": nested}),
    ] {
        assert_has!(lead.refused("exec.approvals.set", listing(vec![large])).await, {"code": "INVALID_REQUEST"});
    }

    // Compiling these for each program would use up the time before the last entry.
    let mut entries = vec![echo(r"\w{8}"); 20];
    entries.push(echo("^a$"));
    lead.call("exec.approvals.set", listing(entries)).await;
    let many = start_calls(&lead, &new_session(), &[exec(&["echo a"; 32].join(";"))]).await;
    assert_eq!(told(&lead, &many).await, [["a"; 32].join("\n")]);

    let mut entries = vec![echo("[ab]{2000}[c-z]"); 199];
    entries.push(echo("^a"));
    lead.call("exec.approvals.set", listing(entries)).await;
    let slow = start_calls(
        &lead,
        &new_session(),
        &[exec(&format!("echo {}", "a".repeat(16_000)))],
    )
    .await;
    let pod = gateway.any_pod();
    pod.metric_becomes(
        r#"claw_limit_used_ratio{limit="allowlistChecks",of="tenant"}"#,
        1.0,
    )
    .await;
    tokio::join!(
        lead.call("exec.approvals.set", listing(Vec::new())),
        async {
            pod.metric_becomes(r#"claw_limit_waiting{limit="allowlistChecks"}"#, 1.0)
                .await;
            let other = start_calls(&solo, "main", &[exec("dirname /a/b")]).await;
            assert_eq!(told(&solo, &other).await, ["/a"]);
        }
    );
    requested(&lead, &slow, "c0").await;
}

#[tokio::test]
async fn a_mode_may_stand_beside_settings_that_agree_with_it() {
    let exec_config = json!({"mode": "ask", "security": "allowlist", "ask": "on-miss"});
    let (gateway, _folder) = start(
        Plan::new(Shape::Single),
        json!({"tools": {"exec": exec_config}}),
    )
    .await;
    let [a] = gateway.clients_with(["solo"]).await;
    assert_eq!(allowed(&a, "echo hi").await, "hi");
}
