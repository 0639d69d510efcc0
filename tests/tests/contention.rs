//! Many writers at once: to one session, and for the last runs that a tenant may start.

use std::time::Duration;

use claw_protocol::{capability::SESSION_SCOPED_EVENTS, client::Credential};
use claw_tests::{model::Answer, postgres::Postgres, *};
use futures_util::future::join_all;
use serde_json::{Value, json};

on_both!(own:
    a_contended_session_makes_progress_and_loses_nothing,
    a_run_limit_is_exact_when_sends_race,
);

const TOOL_CALLS: usize = 8;
const CONNECTIONS: usize = 30;

/// Connections to each pod in turn, which get only the events of the sessions that they follow.
async fn connections(gateway: &Deployment, token: &str) -> Vec<Client> {
    let mut clients = Vec::new();
    for pod in gateway.pods.iter().cycle().take(CONNECTIONS) {
        let url = pod.url();
        let connecting = Client::connect(&url, |options| {
            options.credential = Some(Credential::Token(token.into()));
            options.caps = vec![SESSION_SCOPED_EVENTS];
        });
        clients.push(connecting.await.unwrap());
    }
    clients
}

/// Calls a tool several times, and then answers. It starts after one release and ends after two.
fn run_with_tool_calls(key: &str) -> Run {
    let calls = (0..TOOL_CALLS).map(|index| {
        let call = format!("call{index}");
        let held = Answer::stream().hold();
        held.call(&call, "missing", json!({"n": index})).finish()
    });
    let last = Answer::stream().hold().hold().delta("done").finish();
    Run::new(key, calls.chain([last]))
}

/// Sends `notes` injects and half as many patches at once, through every pod, during a run.
pub async fn contend_for_session(gateway: &Deployment, key: &str, notes: usize) {
    let writers = connections(gateway, TOKEN).await;
    let followers = join_all(gateway.pods.iter().map(Pod::connect)).await;
    let reader = &followers[0];
    let earlier = items(&reader.history(key).await["messages"]).len();
    let run = reader.start(run_with_tool_calls(key)).await;
    run.request(0).await;

    let notes = Vec::from_iter((0..notes).map(|index| format!("note {index}")));
    let injects = notes.iter().zip(writers.iter().cycle());
    let injects = injects
        .map(|(note, it)| it.call("chat.inject", json!({"sessionKey": key, "message": note})));
    let labels = Vec::from_iter((2..notes.len() / 2).map(|_| unique("label")));
    let mut patches = Vec::from_iter(labels.iter().map(|it| json!({"key": key, "label": it})));
    // Each of these is set once, so a patch that wrote back an older state would undo it.
    patches.insert(0, json!({"key": key, "pinned": true}));
    patches.insert(labels.len() / 2, json!({"key": key, "verboseLevel": "on"}));
    let patches = patches.into_iter().zip(writers.iter().rev().cycle());
    let patches = patches.map(|(patch, it)| it.call("sessions.patch", patch));
    run.release();
    let (injected, _) = tokio::join!(join_all(injects), join_all(patches));
    run.release();

    let ids = Vec::from_iter(injected.iter().map(|it| it["messageId"].as_str().unwrap()));
    for follower in &followers {
        follower.ends(&run, "final", "done").await;
        for id in &ids {
            follower.ending(&format!("inject-{id}")).await;
        }
    }
    let history = reader.idle(key).await;
    let messages = &items(&history["messages"])[earlier..];
    assert_eq!(messages.len(), notes.len() + 2 * TOOL_CALLS + 2);
    for (note, id) in notes.iter().zip(ids) {
        let stored = messages.iter().find(|message| id_of(message) == id);
        assert_eq!(stored.map(text_of).as_ref(), Some(note));
    }
    let results = messages.iter().filter_map(|it| it["toolCallId"].as_str());
    assert_eq!(
        Vec::from_iter(results),
        Vec::from_iter((0..TOOL_CALLS).map(|index| format!("call{index}")))
    );
    assert_eq!(run.requests().len(), TOOL_CALLS + 1);
    let session = reader.call("sessions.describe", json!({"key": key})).await["session"].take();
    assert_has!(session, {"pinned": true, "verboseLevel": "on"});
    assert!(labels.iter().any(|label| session["label"] == *label));
}

async fn a_contended_session_makes_progress_and_loses_nothing(plan: Plan) {
    contend_for_session(&plan.start().await, &new_session(), 100).await;
}

#[tokio::test]
async fn a_contended_session_makes_progress_on_a_slow_database_link() {
    let postgres = Postgres::running().await;
    let relay = Relay::to(&postgres.address()).await;
    let url = format!("postgres://claw@{}/postgres", relay.address());
    let plan = Plan::new(Shape::Cluster).variable("CLAW_DATABASE_URL", &url);
    let gateway = plan.start().await;
    relay.add_round_trip(Duration::from_millis(20));
    contend_for_session(&gateway, &new_session(), 12).await;
}

pub fn limited_user(limit: usize) -> String {
    format!("limit-{limit}")
}

/// A config with one user for each limit, who has a tenant of their own.
pub fn run_limits(limits: &[usize]) -> Value {
    let (mut tokens, mut entries) = (Vec::new(), json!({}));
    for &limit in limits {
        let name = limited_user(limit);
        tokens.push(json!({"name": name, "token": name}));
        entries[name] = json!({"maxConcurrentRuns": limit});
    }
    json!({"gateway": {"auth": {"tokens": tokens}}, "tenants": {"entries": entries}})
}

/// Sends to `sends` sessions at once, through every pod, as the user of [`run_limits`] with `limit`.
pub async fn race_for_runs(gateway: &Deployment, limit: usize, sends: usize) {
    let senders = connections(gateway, &limited_user(limit)).await;
    let keys = Vec::from_iter((0..sends).map(|_| new_session()));
    // A send to an existing session and one that creates its session must count alike.
    for key in &keys[..sends / 2] {
        senders[0].call("sessions.patch", json!({"key": key})).await;
    }
    // The second race shows that the first left no run counted, and none uncounted.
    for _ in 0..2 {
        let runs = Vec::from_iter(keys.iter().map(|key| Run::hanging(key)));
        let requests = runs.iter().zip(senders.iter().cycle());
        let requests = requests.map(|(run, it)| it.request("chat.send", run.params.clone()));
        let (mut started, mut refused) = (Vec::new(), Vec::new());
        for ((run, key), answer) in runs.iter().zip(&keys).zip(join_all(requests).await) {
            match answer {
                Ok(_) => started.push((run, key)),
                Err(error) => {
                    assert_has!(json!(error), {"details": {"limit": "maxConcurrentRuns"}});
                    refused.push((run, key));
                }
            }
        }
        assert_eq!(started.len(), limit);
        for (run, _) in &started {
            run.request(0).await;
        }
        for (run, key) in started {
            run.release();
            let said = texts(&senders[0].idle(key).await);
            assert_eq!(said[said.len() - 2..], [&run.cue, "partial rest"]);
        }
        for (run, key) in refused {
            assert!(run.requests().is_empty());
            assert!(!texts(&senders[0].history(key).await).contains(&run.cue));
        }
    }
}

async fn a_run_limit_is_exact_when_sends_race(plan: Plan) {
    let limits = [1, 5, 40];
    let gateway = plan.config(run_limits(&limits)).start().await;
    for limit in limits {
        race_for_runs(&gateway, limit, 120).await;
    }
}
