//! Local commands.

use super::*;

#[tokio::test]
async fn an_abort_or_stop_from_another_pod_ends_a_grandchild_that_ignores_term() {
    let gateway = cluster().await;
    let [client] = gateway.clients().await;
    for by_command in [false, true] {
        let (key, work) = (new_session(), Stubborn::new());
        let run = start_calls(&client, &key, &[exec(&work.command())]).await;
        work.started().await;
        let other = elsewhere(gateway, &run).await;
        let stop = Run::answering(&key, "unused").with("message", "/stop");
        match by_command {
            true => other.send(&stop).await,
            false => other.abort(&run).await,
        };
        assert_has!(client.ending(&run.id).await, {"state": "aborted"});
        work.ended().await;
        assert!(work.got_term());
        client.turn(&key, "the next prompt is valid").await;
        assert_eq!(run.requests().len(), 1);
    }
}

#[tokio::test]
async fn without_nats_an_abort_ends_running_calls_and_starts_no_waiting_one() {
    let mut gateway = Plan::new(Shape::Cluster).config(config()).start().await;
    let ([client], key) = (gateway.clients().await, new_session());
    let work: [_; 9] = std::array::from_fn(|_| Stubborn::new());
    let calls = work.each_ref().map(|it| exec(&it.command()));
    let run = start_calls(&client, &key, &calls).await;
    for running in &work[..8] {
        running.started().await;
    }
    gateway.nats().stop();
    elsewhere(&gateway, &run).await.abort(&run).await;
    assert_has!(client.ending(&run.id).await, {"state": "aborted"});
    for running in &work[..8] {
        running.ended().await;
    }
    assert_eq!((work[8].pids().len(), run.requests().len()), (0, 1));
}

#[tokio::test]
async fn output_is_merged_and_capped_and_the_environment_is_clean() {
    let [client] = cluster().await.clients().await;
    let calls = [
        exec("echo out; echo err >&2; cat; exit 3"),
        exec("env"),
        exec("seq 200000"),
        exec(r"printf 'a\377\000z'"),
        exec("sleep 600 & echo $!"),
    ];
    let [failed, env, long, binary, orphan] = results(&client, &new_session(), calls).await;
    assert_fails(&failed, "out\nerr\n");
    assert_fails(&failed, "exit status 3");
    let (env, long) = (env.unwrap(), long.unwrap());
    assert!(
        env.contains("GREETING=hello") && !env.contains("CLAW_"),
        "{env}"
    );
    assert!(long.len() <= 4096 && long.starts_with("1\n2\n") && long.contains("left out"));
    assert_eq!(long.lines().last(), Some("200000"));
    assert!(binary.unwrap().starts_with("a\u{fffd}"));
    let orphan = orphan.unwrap();
    eventually("what was left to end", async || !is_alive(orphan.trim())).await;
}

#[tokio::test]
async fn a_time_limit_ends_the_group_and_keeps_the_output() {
    let mut config = config();
    config["tools"]["exec"]["timeoutSeconds"] = 3.into();
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let ([client], work) = (gateway.clients().await, Stubborn::new());
    let [result] = results(&client, &new_session(), [exec(&work.command())]).await;
    assert_fails(&result, "started");
    assert_fails(&result, "timed out");
    work.ended().await;
}

#[tokio::test]
async fn as_pid_1_the_gateway_reaps_orphans_and_drains() {
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--pid", "--fork", "--kill-child"]);
        command
    };
    if !unshare().arg("true").status().is_ok_and(|it| it.success()) {
        return println!("skipped: this machine gives no PID namespace");
    }
    let gateway = Plan::new(Shape::Single).config(config()).prepare().await;
    let (serve, mut command) = (gateway.serve("init"), unshare());
    let variables = serve.get_envs();
    command
        .arg(serve.get_program())
        .args(serve.get_args())
        .env_clear()
        .envs(variables.filter_map(|(name, value)| Some((name, value?))))
        .current_dir(serve.get_current_dir().unwrap());
    let pod = Pod::spawn("init", &mut command);
    pod.ready().await;
    let (client, key) = (pod.connect().await, new_session());
    let [orphan] = results(&client, &key, [exec("sleep 600 & printf $!")]).await;
    // A zombie still takes signals.
    let wait = format!("while kill -0 {}; do sleep 0.1; done", orphan.unwrap());
    let [reaped] = results(&client, &key, [exec(&wait)]).await;
    reaped.unwrap();

    let mut pgrep = Command::new("pgrep");
    let init = pgrep.args(["-P", &pod.id().to_string()]).output().unwrap();
    let init = String::from_utf8(init.stdout).unwrap();
    let init = nix::unistd::Pid::from_raw(init.trim().parse().unwrap());
    nix::sys::signal::kill(init, Signal::SIGTERM).unwrap();
    assert!(pod.exit_status().await.success());
    assert!(pod.stderr().contains("draining"));
}
