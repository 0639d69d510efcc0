//! `claw-gateway chat`, through pipes.

use claw_tests::{
    model::{Answer, Script},
    *,
};
use serde_json::json;
use tempfile::TempDir;

/// A chat in a new session, behind a relay, with a second client to watch it.
struct Chat {
    process: Process,
    relay: Relay,
    watcher: Client,
    key: String,
    _home: TempDir,
}

impl Chat {
    /// Returns once the chat shows the session's one earlier message, [`EARLIER`].
    async fn open(gateway: &Deployment) -> Self {
        let ([watcher], key) = (gateway.clients().await, new_session());
        watcher.seed(&key, &["earlier"]).await;
        Self::join(gateway, watcher, key).await
    }

    async fn join(gateway: &Deployment, watcher: Client, key: String) -> Self {
        let home = scratch_dir();
        let relay = Relay::to(&gateway.any_pod().address()).await;
        let mut command = claw_gateway(home.path());
        command.args(["chat", "--lines", "--session", &key, "--token", TOKEN]);
        let process = Process::spawn(command.args(["--url", &format!("ws://{}", relay.address())]));
        process.prints(EARLIER).await;
        Self {
            process,
            relay,
            watcher,
            key,
            _home: home,
        }
    }

    fn say(&self, answer: Answer) -> Script {
        let script = Script::new([answer]);
        self.process.write_stdin(&format!("{}\n", script.cue));
        script
    }

    /// Ends the input, and returns the exit code and what was printed after [`EARLIER`].
    async fn finish(&self) -> (i32, String) {
        self.process.close_stdin();
        let code = self.process.exit_status().await.code().unwrap();
        (code, self.process.stdout().replacen(EARLIER, "", 1))
    }
}

const EARLIER: &str = "assistant: earlier\n";

fn exchange(script: &Script, reply: &str) -> String {
    format!("you: {}\nassistant: {reply}\n", script.cue)
}

on_both!(shared:
    each_line_waits_for_the_reply_before_it,
    a_file_in_a_reply_is_named_with_its_address,
    ctrl_c_aborts_the_run_and_then_leaves,
    an_unacknowledged_message_is_sent_again_under_its_key,
    a_reply_is_picked_up_after_a_reconnect,
    an_ending_missed_while_away_is_shown,
    what_others_add_is_shown_and_cannot_act_on_the_terminal,
    an_injected_input_is_shown_once,
    a_command_is_answered_and_the_chat_goes_on,
    a_message_of_a_deleted_session_is_not_sent_again,
);

async fn each_line_waits_for_the_reply_before_it(gateway: &Deployment) {
    let chat = Chat::open(gateway).await;
    let (first, second) = (
        Script::new([Answer::hanging()]),
        Script::new([Answer::text("two")]),
    );
    chat.process
        .write_stdin(&format!("\u{feff}{}\r\n\r\n{}", first.cue, second.cue));
    chat.process.close_stdin();
    chat.process.prints("assistant: partial").await;
    assert_has!(chat.watcher.history(&chat.key).await, {"pendingInputs": {"total": 0}});
    first.release();
    let expected = exchange(&first, "partial rest") + &exchange(&second, "two");
    assert_eq!(chat.finish().await, (0, expected));
}

async fn a_file_in_a_reply_is_named_with_its_address(gateway: &Deployment) {
    let (chat, path) = (Chat::open(gateway).await, unique("file"));
    chat.watcher
        .call(
            "agents.workspace.set",
            json!({"path": path, "content": "a"}),
        )
        .await;
    let script = chat.say(Answer::text(&format!("Here.\nMEDIA:{path}")));
    let printed = chat.finish().await;
    let page = chat.watcher.history(&chat.key).await;
    let url = page["messages"][2]["content"][1]["attachment"]["url"]
        .as_str()
        .unwrap();
    assert_eq!(
        printed,
        (
            0,
            exchange(&script, &format!("Here.\n[File: {path}, at {url}]"))
        )
    );
}

async fn ctrl_c_aborts_the_run_and_then_leaves(gateway: &Deployment) {
    let chat = Chat::open(gateway).await;
    let script = chat.say(Answer::hanging());
    chat.process.prints("partial").await;
    chat.process.signal(Signal::SIGINT);
    script.disconnected(0).await;
    chat.process.prints("[aborted]").await;
    let _next = chat.say(Answer::text("still here"));
    chat.process.prints("still here\n").await;
    chat.process.signal(Signal::SIGINT);
    assert!(chat.process.exit_status().await.success());
}

async fn an_unacknowledged_message_is_sent_again_under_its_key(gateway: &Deployment) {
    for lost in [Direction::ToServer, Direction::ToClient] {
        let chat = Chat::open(gateway).await;
        chat.relay.lose(lost);
        let script = chat.say(Answer::text("once"));
        match lost {
            Direction::ToServer => chat.relay.has_lost_bytes().await,
            Direction::ToClient => drop(script.request(0).await),
        }
        chat.relay.cut();
        chat.relay.open(&gateway.any_pod().address());
        assert_eq!(chat.finish().await, (0, exchange(&script, "once")));
        assert_eq!(
            texts(&chat.watcher.idle(&chat.key).await),
            ["earlier", &script.cue, "once"]
        );
    }
}

async fn a_reply_is_picked_up_after_a_reconnect(gateway: &Deployment) {
    let chat = Chat::open(gateway).await;
    // Longer than history shows of a message.
    let long = "0123456789".repeat(1000);
    let answer = Answer::stream()
        .delta("one")
        .hold()
        .delta(" two")
        .hold()
        .delta(&long);
    let script = chat.say(answer.finish());
    chat.process.prints("assistant: one").await;

    chat.relay.cut();
    script.release();
    chat.watcher
        .event(
            "chat",
            json!({"sessionKey": chat.key, "message": {"content": [{"text": "one two"}]}}),
        )
        .await;
    chat.relay.open(&gateway.any_pod().address());
    chat.process.prints("assistant: one two").await;

    chat.relay.cut();
    script.release();
    chat.watcher.idle(&chat.key).await;
    chat.relay.open(&gateway.any_pod().address());
    assert_eq!(
        chat.finish().await,
        (0, exchange(&script, &format!("one two{long}")))
    );
}

async fn an_ending_missed_while_away_is_shown(gateway: &Deployment) {
    let chat = Chat::open(gateway).await;
    let aborted = chat.say(Answer::silent());
    aborted.request(0).await;
    chat.relay.cut();
    chat.watcher
        .call("chat.abort", json!({"sessionKey": chat.key}))
        .await;
    chat.watcher.idle(&chat.key).await;
    chat.relay.open(&gateway.any_pod().address());
    chat.process.prints("[aborted]").await;

    let failure = Answer::head(400, &[]).hold().raw("the scripted reason");
    let failed = chat.say(failure);
    failed.request(0).await;
    chat.relay.cut();
    failed.release();
    chat.watcher.idle(&chat.key).await;
    chat.relay.open(&gateway.any_pod().address());
    assert_eq!(chat.finish().await.0, 1);
    assert_eq!(
        chat.process.stderr().matches("the scripted reason").count(),
        1
    );
    assert_eq!((aborted.requests().len(), failed.requests().len()), (1, 1));
}

async fn what_others_add_is_shown_and_cannot_act_on_the_terminal(gateway: &Deployment) {
    let chat = Chat::open(gateway).await;
    chat.watcher.turn(&new_session(), "another session's").await;
    let run = chat
        .watcher
        .turn(&chat.key, "a\u{1b}]0;title\u{7}\rb\u{9b}2J")
        .await;
    chat.process.prints("2J\n").await;
    chat.watcher.seed(&chat.key, &["a note"]).await;
    chat.process.prints("a note\n").await;
    let expected = exchange(&run, "a\u{fffd}]0;title\u{fffd}b\u{fffd}2J") + "assistant: a note\n";
    assert_eq!(chat.finish().await, (0, expected));
}

async fn an_injected_input_is_shown_once(gateway: &Deployment) {
    let chat = Chat::open(gateway).await;
    let script = Script::new([Answer::text("will do")]);
    let params = json!({"sessionKey": chat.key, "content": script.cue, "asSystem": true});
    chat.watcher.call("chat.inject", params).await;
    chat.process.prints("will do\n").await;
    let expected = format!("system: {}\nassistant: will do\n", script.cue);
    assert_eq!(chat.finish().await, (0, expected));
}

async fn a_command_is_answered_and_the_chat_goes_on(gateway: &Deployment) {
    let chat = Chat::open(gateway).await;
    chat.process.write_stdin("/stop\n/help\n/reset\n");
    let script = chat.say(Answer::text("afresh"));
    let (code, shown) = chat.finish().await;
    assert_eq!(code, 0);
    assert!(shown.ends_with(&exchange(&script, "afresh")), "{shown}");
    assert_eq!(shown.matches("you: /help\n").count(), 1, "{shown}");
    assert_eq!(shown.matches("/compact").count(), 1, "{shown}");
}

async fn a_message_of_a_deleted_session_is_not_sent_again(gateway: &Deployment) {
    let chat = Chat::open(gateway).await;
    let script = chat.say(Answer::hanging());
    chat.process.prints("partial").await;
    chat.relay.cut();
    chat.watcher
        .call("sessions.delete", json!({"key": chat.key}))
        .await;
    chat.relay.open(&gateway.any_pod().address());
    chat.process.prints("[aborted]").await;
    chat.finish().await;
    assert_eq!(script.requests().len(), 1);
}

#[tokio::test]
async fn each_message_of_a_run_is_shown_once_live_and_afterwards() {
    let config = json!({"tools": {"profile": "messaging"}});
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let chat = Chat::open(&gateway).await;
    let sending = json!({"action": "send", "message": "Done with the first part"});
    let calling = Answer::stream()
        .delta("Let me see")
        .call("1", "message", sending);
    let script = Script::new([calling.finish(), Answer::text("Done. That is all")]);
    chat.process.write_stdin(&format!("{}\n", script.cue));
    let expected = exchange(&script, "Let me see")
        + "assistant: Done with the first part\nassistant: Done. That is all\n";
    assert_eq!(chat.finish().await, (0, expected.clone()));
    assert_eq!(chat.process.stderr(), "");

    let later = Chat::join(&gateway, chat.watcher, chat.key).await;
    assert_eq!(later.finish().await, (0, expected));
}

#[tokio::test]
async fn a_spent_daily_budget_is_not_waited_out() {
    let config = json!({"tenants": {"entries": {"default": {"dailyTokenBudget": 1}}}});
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let chat = Chat::open(&gateway).await;
    chat.watcher.turn(&new_session(), "spent").await;
    chat.say(Answer::text("never"));
    let (code, shown) = chat.finish().await;
    let shown = shown + &chat.process.stderr();
    assert!(code != 0 && shown.contains("dailyTokenBudget"), "{shown}");
}

/// A chat in `main` with all of `input` piped in, once it has ended.
async fn piped(gateway: &Deployment, flags: &[&str], input: impl AsRef<[u8]>) -> Process {
    let home = scratch_dir();
    let notes = home.path().join("notes.txt");
    std::fs::write(&notes, input).unwrap();
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", r#"cat notes.txt | "$0" chat "$@""#])
        .arg(claw_gateway(home.path()).get_program());
    shell
        .args(["--token", "ann", "--url", &gateway.any_pod().url()])
        .args(flags);
    shell
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    let process = Process::spawn(shell.env("HOME", home.path()).current_dir(home.path()));
    process.exit_status().await;
    process
}

async fn with_write_user() -> (Deployment, Client) {
    let config = json!({"gateway": {"auth": {"tokens": [{"name": "ann", "token": "ann"}]}}});
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    (gateway, ann)
}

#[tokio::test]
async fn a_piped_file_is_one_message_and_no_command() {
    let (gateway, ann) = with_write_user().await;
    let script = Script::new([Answer::text("read")]);
    let chat = piped(
        &gateway,
        &[],
        format!("\u{feff}/new ideas\r\n\r\n  {}\r\n", script.cue),
    )
    .await;
    assert!(chat.exit_status().await.success() && chat.stdout().ends_with("assistant: read\n"));
    let said = [&format!("/new ideas\n\n  {}", script.cue), "read"];
    assert_eq!(texts(&ann.idle("main").await), said);

    assert!(
        piped(&gateway, &[], " \n")
            .await
            .exit_status()
            .await
            .success()
    );
    for (input, words) in [
        (vec![b'a'; 26 << 20], "25 MiB"),
        (b"PK\x03\x04\0\0a".to_vec(), "NUL"),
    ] {
        let chat = piped(&gateway, &[], input).await;
        assert!(
            !chat.exit_status().await.success() && chat.stderr().contains(words),
            "{:.500}",
            chat.stderr()
        );
    }
    assert_eq!(texts(&ann.idle("main").await), said);
}

#[tokio::test]
async fn a_write_user_starts_afresh() {
    let (gateway, ann) = with_write_user().await;
    for (flags, input) in [(&[][..], "/new\n"), (&["--lines"], "earlier too\n/new\n")] {
        ann.turn("main", "earlier").await;
        let chat = piped(&gateway, flags, input).await;
        assert!(
            chat.exit_status().await.success() && chat.stdout().contains("Started afresh."),
            "{}",
            chat.stderr()
        );
        assert!(!texts(&ann.idle("main").await).concat().contains("earlier"));
    }
}
