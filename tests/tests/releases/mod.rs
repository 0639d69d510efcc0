//! Pods of the released program and of this one on the same Postgres and NATS, as in a rollout or a rollback.

mod hand_over;
mod requests;
mod rollout;

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use claw_tests::{model::Answer, *};
use serde_json::{Value, json};

use crate::{
    attachments::image,
    contention::{contend_for_session, race_for_runs, run_limits},
    tools::{exec, results_in, start_calls},
};

#[derive(Clone, Copy, Debug)]
enum Release {
    Old,
    New,
}

use Release::{New, Old};

const BOTH_WAYS: [(Release, Release); 2] = [(Old, New), (New, Old)];

impl Release {
    /// Whether the pod with this name runs this release.
    fn runs_on(self, pod_name: &str) -> bool {
        pod_name.starts_with(&format!("{self:?}"))
    }

    async fn add_pod(self, gateway: &mut Deployment) {
        let name = unique(&format!("{self:?}"));
        let mut serve = gateway.serve(&name);
        if let Old = self {
            serve = with_released_program(&serve);
        }
        gateway.pods.push(Pod::spawn(&name, &mut serve));
        gateway.settled().await;
    }

    fn pod_index(self, gateway: &Deployment) -> usize {
        let found = gateway.pods.iter().position(|pod| self.runs_on(&pod.name));
        found.expect("a pod of this release")
    }

    async fn connect(self, gateway: &Deployment, token: &str) -> Client {
        gateway.pods[self.pod_index(gateway)]
            .connect_with(token)
            .await
    }

    async fn drain_pod(self, gateway: &mut Deployment) {
        let pod = gateway.pods.remove(self.pod_index(gateway));
        pod.signal(Signal::SIGTERM);
        assert!(pod.exit_status().await.success());
        gateway.settled().await;
    }

    /// A session with one turn, whose runs are placed on a pod of this release.
    async fn session(self, gateway: &Deployment, token: &str) -> String {
        let client = self.connect(gateway, token).await;
        patiently("a session to be placed on this release", async {
            loop {
                let key = new_session();
                let run = client.turn(&key, "first").await;
                if self.runs_on(&run.request(0).await.caller) {
                    return key;
                }
            }
        })
        .await
    }
}

fn with_released_program(serve: &Command) -> Command {
    let program = std::env::var_os("CLAW_TEST_RELEASED_BINARY");
    let program = std::path::absolute(program.expect("CLAW_TEST_RELEASED_BINARY is set"));
    let mut command = Command::new(program.unwrap());
    command.args(serve.get_args()).env_clear();
    command.envs(serve.get_envs().filter_map(|(name, it)| Some((name, it?))));
    command.current_dir(serve.get_current_dir().unwrap());
    command
}

async fn start(plan: Plan, releases: &[Release]) -> Deployment {
    let mut gateway = plan.prepare().await;
    for release in releases {
        release.add_pod(&mut gateway).await;
    }
    gateway
}
