//! Confined commands. They aim only at files, processes and servers that their test has made.

mod confinement;
mod egress;
mod host_folder;
mod limits;
mod pods;
mod workspace;

use std::fs;

use claw_tests::*;
use serde_json::{Value, json};

use crate::tools::{Stubborn, assert_fails, exec, results, start_calls};
use crate::workspaces::{assert_holds, get, names, result, set};

const MIB: u64 = 1 << 20;

/// Ann and Bob have a tenant each, and may run commands. A name is also its token.
fn config() -> Value {
    let mut config = crate::tools::config();
    let token = |name| json!({"name": name, "token": name, "scopes": ["operator.write"]});
    config["gateway"] = json!({"auth": {"tokens": [token("ann"), token("bob")]}});
    config["tools"]["exec"]["tenants"] = json!(["*"]);
    config["tools"]["maxOutputBytes"] = 16_384.into();
    config
}

/// It has the system's programs, and none from a user's home.
fn plan(shape: Shape) -> Plan {
    Plan::new(shape).variable("PATH", "/usr/bin:/bin")
}

async fn start(config: Value) -> (Deployment, Client) {
    let gateway = plan(Shape::Single).config(config).start().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    (gateway, ann)
}

async fn run(client: &Client, command: &str) -> Result<String, String> {
    result(client, exec(command)).await
}

fn python(program: &str) -> String {
    format!("python3 - <<'END'\n{program}\nEND")
}
