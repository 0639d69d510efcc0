//! Commands over a real sshd.

use super::*;

fn on(host: &str, command: &str) -> (&'static str, Value) {
    ("exec", json!({"command": command, "host": host}))
}

#[tokio::test]
async fn an_abort_or_the_pods_death_ends_the_remote_command() {
    let (sshd, mut config) = (Sshd::running().await, config());
    config["tools"] = json!({"exec": {"hosts": {"box": sshd.settings("host")}}});
    let mut gateway = Plan::new(Shape::Cluster).config(config).start().await;
    let [client] = gateway.clients().await;

    let (key, work) = (new_session(), Stubborn::new());
    let run = start_calls(&client, &key, &[on("box", &work.command())]).await;
    work.started().await;
    elsewhere(&gateway, &run).await.abort(&run).await;
    assert_has!(client.ending(&run.id).await, {"state": "aborted"});
    work.ended().await;
    assert!(work.got_term());

    let work = Stubborn::new();
    let run = start_calls(&client, &key, &[on("box", &work.command())]).await;
    work.started().await;
    gateway.take_holder(&run).kill().await;
    work.ended().await;
}

#[tokio::test]
async fn a_host_needs_its_pinned_key_and_a_grant() {
    let (sshd, mut config) = (Sshd::running().await, config());
    let mut hosts = json!({"box": sshd.settings("host"), "forged": sshd.settings("client"), "anns": sshd.settings("host")});
    hosts["anns"]["tenants"] = json!(["ann"]);
    config["tools"] = json!({"exec": {"hosts": hosts}});
    config["gateway"] = tenants(&["ann"]);
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let [client] = gateway.clients().await;
    let calls = [
        on(
            "box",
            "echo \"it's\" '$HOME \\' ${SSH_CONNECTION%% *}\ncat; echo 字 >&2; exit 7",
        ),
        on("box", "sleep 600 & echo $!"),
        on("forged", "true"),
        on("anns", "true"),
        exec("true"),
    ];
    let [quoted, orphan, forged, foreign, local] = results(&client, &new_session(), calls).await;
    assert_fails(&quoted, "it's $HOME \\ 127.0.0.1\n字\n");
    assert_fails(&quoted, "exit status 7");
    let orphan = orphan.unwrap();
    eventually("what was left to end", async || !is_alive(orphan.trim())).await;
    assert_fails(&forged, "Host key verification failed");
    assert_fails(&foreign, "Nothing was run");
    assert_fails(&local, "Nothing was run");

    let (ann, calls) = (
        connect_as(&gateway, "ann").await,
        [on("anns", "true"), on("box", "true")],
    );
    let [own, foreign] = results(&ann, &new_session(), calls).await;
    own.unwrap();
    assert_fails(&foreign, "Nothing was run");
}
