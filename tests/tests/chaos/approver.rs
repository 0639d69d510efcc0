//! Users who answer requests for approval. Two of each tenant race, and may answer differently.

use std::time::Duration;

use claw_protocol::client::{Client, Credential, Options};
use claw_tests::items;
use fastrand::Rng;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{
    cluster::{Cluster, token_of},
    record::{ASKED_TENANTS, Answer, Record, now},
};

const CALL_LIMIT: Duration = Duration::from_secs(8);

/// What is still unanswered at `stop` times out.
pub async fn answer_requests(
    cluster: &Cluster,
    record: &Mutex<Record>,
    seed: u64,
    stop: &CancellationToken,
) {
    let mut random = Rng::with_seed(seed);
    let users = ASKED_TENANTS.repeat(2).into_iter().map(|tenant| {
        let mut random = random.fork();
        async move {
            while !stop.is_cancelled() {
                sleep(Duration::from_millis(random.u64(..1000))).await;
                visit(cluster, record, tenant, &mut random).await;
            }
        }
    });
    join_all(users).await;
}

/// Ends at the first failure of its pod.
async fn visit(
    cluster: &Cluster,
    record: &Mutex<Record>,
    tenant: &str,
    random: &mut Rng,
) -> Option<()> {
    let url = cluster.member(random.usize(..))?.url();
    let mut options = Options::new(url, Some(Credential::Token(token_of(tenant))));
    (options.timeout, options.caps) = (
        CALL_LIMIT,
        vec![claw_protocol::capability::SESSION_SCOPED_EVENTS],
    );
    let (client, _events) = Client::connect(&options).await.ok()?;
    let pending = client.call("exec.approval.list", json!({})).await.ok()?;
    record.lock().show(tenant, &pending);
    for request in items(&pending) {
        let (allows, sent) = (random.u8(..100) < 75, now());
        let params =
            json!({"id": request["id"], "decision": if allows { "allow-once" } else { "deny" }});
        let is_acknowledged = client.call("exec.approval.resolve", params).await.is_ok();
        let call = request["request"]["toolCallId"].as_str()?.to_owned();
        record.lock().answers.push(Answer {
            call,
            allows,
            sent,
            is_acknowledged,
        });
    }
    Some(())
}
