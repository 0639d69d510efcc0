//! Which commands run unasked, and which are refused.

use super::*;

on_both!(own: an_allowlist_admits_only_what_the_text_proves, a_tenants_admin_sets_rules_within_the_operators);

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
