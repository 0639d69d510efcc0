use std::process::Command;

use claw_tests::{Port, Process, scratch_dir};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::commands::{chart, command, succeed};
use super::namespace::Namespace;

/// The operator as a local process, which needs no kubelet. It has the arguments and the service
/// account of a release that watches one namespace.
pub struct Operator {
    arguments: Vec<String>,
    home: TempDir,
}

impl Operator {
    pub async fn install(namespace: &Namespace) -> Self {
        let name = &namespace.name;
        let values =
            format!("replicas=0,crd.install=false,monitoring.enabled=false,namespaces={{{name}}}");
        succeed(command("helm", &format!("install own -n {name} --set {values}")).arg(chart()))
            .await;
        let deployment = namespace.get("deployment/own-claw-operator").await;
        let arguments = &deployment["spec"]["template"]["spec"]["containers"][0]["args"];
        let mut arguments: Vec<String> = serde_json::from_value(arguments.clone()).unwrap();
        arguments.retain(|argument| !argument.starts_with("--listen"));

        let token = namespace.kubectl("create token own-claw-operator").await;
        let kubeconfig = namespace
            .kubectl("config view --minify --flatten -o json")
            .await;
        let mut kubeconfig: Value = serde_json::from_str(&kubeconfig).unwrap();
        kubeconfig["users"][0]["user"] = json!({"token": token.trim()});
        kubeconfig["contexts"][0]["context"]["namespace"] = json!(name);
        let home = scratch_dir();
        std::fs::write(home.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
        Self { arguments, home }
    }

    pub fn start(&self, port: &Port) -> Process {
        let mut command = Command::new(env!("CARGO_BIN_EXE_claw-operator"));
        command
            .env_clear()
            .env("KUBECONFIG", self.home.path().join("kubeconfig"));
        command.arg("run").args(&self.arguments);
        Process::spawn(command.arg(format!("--listen={}", port.address())))
    }
}
