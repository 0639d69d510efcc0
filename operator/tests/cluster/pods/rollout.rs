//! Pods are replaced while people chat.

use claw_tests::{new_session, texts};
use serde_json::json;

use super::chatter::chat_during;
use super::fixture::namespace;
use super::talk;
use crate::support::network::{Route, connect, scripted_model};

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn a_rollout_and_scaling_lose_no_message_and_fail_no_run() {
    let namespace = namespace().await;
    let spec = json!({"config": scripted_model().await, "ingress": {"host": "rollout.test"}, "drainSeconds": 3});
    namespace.gateway("demo", spec).await;
    let pods = namespace.rolled("demo", 2, &[]).await;
    let url = Route::plain("rollout.test").url().await;
    let token = namespace.secret_value("demo-token", "token").await;
    // This run outlasts every drain, so each pod that runs it has to hand it to another.
    let long_session = new_session();
    let long_run = talk::hang(&connect(&url, &token).await, &long_session).await;

    chat_during(&url, &token, async {
        let config = json!({"gateway": {"limits": {"maxConnections": 500}}});
        namespace
            .patch("clawgateway/demo", json!({"spec": {"config": config}}))
            .await;
        let pods = namespace.rolled("demo", 2, &pods).await;
        namespace
            .kubectl("scale clawgateway/demo --replicas 3")
            .await;
        let more = namespace.rolled("demo", 3, &[]).await;
        assert!(
            pods.iter().all(|pod| more.contains(pod)),
            "scaling replaced a pod"
        );
        namespace
            .kubectl("scale clawgateway/demo --replicas 1")
            .await;
        namespace.rolled("demo", 1, &[]).await;
    })
    .await;

    long_run.release();
    let history = talk::history(&connect(&url, &token).await, &long_session).await;
    assert_eq!(texts(&history), [long_run.cue.as_str(), "partial rest"]);
}
