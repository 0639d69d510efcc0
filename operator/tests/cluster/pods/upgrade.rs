//! From the released chart and image to these, and back, while people chat.

use serde_json::json;

use super::chatter::chat_during;
use crate::support::network::{Route, scripted_model};
use crate::support::{Namespace, RELEASE, chart, command, install, option, succeed};

fn values(image: &str) -> String {
    let (repository, tag) = image.rsplit_once(':').expect("the image has a tag");
    format!("--set image.repository={repository},image.tag={tag}")
}

#[tokio::test]
#[ignore = "needs a cluster: tests/run cluster"]
async fn an_upgrade_and_a_rollback_fail_no_turn_and_leave_postgres_running() {
    install(
        &option("RELEASED_CHART"),
        &values(&option("RELEASED_IMAGE")),
    )
    .await;
    let namespace = Namespace::create().await;
    namespace.secret("keys", json!({"ANN": "ann"})).await;
    let mut config = scripted_model().await;
    config["gateway"]["auth"]["tokens"] = json!([{"name": "ann", "token": "${ANN}"}]);
    let spec = json!({"config": config, "envFrom": [{"secretRef": {"name": "keys"}}], "ingress": {"host": "upgrade.test"}});
    namespace.gateway("demo", spec).await;
    let released = namespace.rolled("demo", 2, &[]).await;
    let postgres = async || namespace.get("pod/demo-postgres-0").await["metadata"]["uid"].take();
    let first_postgres = postgres().await;

    chat_during(&Route::plain("upgrade.test").url().await, "ann", async {
        install(&chart(), &values(&option("IMAGE"))).await;
        let upgraded = namespace.rolled("demo", 2, &released).await;
        namespace
            .becomes(
                "clawgateway/demo",
                json!({"status": {"runningGeneration": 1}}),
            )
            .await;
        succeed(&mut command(
            "helm",
            &format!("rollback {RELEASE} -n {RELEASE} --wait"),
        ))
        .await;
        namespace.rolled("demo", 2, &upgraded).await;
    })
    .await;
    assert_eq!(postgres().await, first_postgres);
}
