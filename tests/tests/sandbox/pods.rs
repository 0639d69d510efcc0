//! Commands in sandbox pods, each of which is a process on loopback here.

use std::path::Path;

use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;
use crate::tools::web_fetch::site::Site;

const SANDBOX_TOKEN: &str = "the-token-of-the-sandbox-pods";

on_both!(own: files_move_in_and_out_and_a_tenant_keeps_its_copy);

struct SandboxPod {
    process: Process,
    /// Its copies are in here.
    home: TempDir,
}

impl SandboxPod {
    async fn start(port: &Port) -> Self {
        let home = scratch_dir();
        let mut command = claw_gateway(home.path());
        command.args(["sandbox", "--port", &port.number()]);
        command
            .env("CLAW_SANDBOX_TOKEN", SANDBOX_TOKEN)
            .env("PATH", "/usr/bin:/bin");
        let process = Process::spawn(&mut command);
        process.prints("Listening on ").await;
        Self { process, home }
    }

    fn holds(&self, copy: &str) -> bool {
        Path::new(copy.trim()).starts_with(self.home.path().canonicalize().unwrap())
    }
}

fn using(plan: Plan, ports: &[Port], token: &str) -> Plan {
    let addresses = Vec::from_iter(ports.iter().map(|it| it.address().to_string()));
    plan.variable("CLAW_SANDBOX_PODS", &addresses.join(","))
        .variable("CLAW_SANDBOX_TOKEN", token)
}

struct Setup {
    gateway: Deployment,
    ann: Client,
    pods: [SandboxPod; 2],
    ports: [Port; 2],
}

impl Setup {
    async fn start(plan: Plan, config: Value) -> Self {
        let ports = [Port::reserve(), Port::reserve()];
        let pods = [
            SandboxPod::start(&ports[0]).await,
            SandboxPod::start(&ports[1]).await,
        ];
        let gateway = using(plan, &ports, SANDBOX_TOKEN)
            .config(config)
            .start()
            .await;
        let [ann] = gateway.clients_with(["ann"]).await;
        Self {
            gateway,
            ann,
            pods,
            ports,
        }
    }

    async fn anns_pod(&self) -> &SandboxPod {
        let copy = run(&self.ann, "pwd").await.unwrap();
        self.pods
            .iter()
            .find(|it| it.holds(&copy))
            .expect("a copy in a sandbox pod")
    }
}

async fn files_move_in_and_out_and_a_tenant_keeps_its_copy(plan: Plan) {
    let setup = Setup::start(plan, config()).await;
    let [ann, elsewhere, bob] = setup.gateway.clients_with(["ann", "ann", "bob"]).await;
    // Exactly two chunks.
    let text = "0123456789abcde\n".repeat(8192);
    set(&ann, "in/long.txt", &text).await;
    set(&ann, "old.txt", "old").await;
    let command =
        "cp in/long.txt same.txt; (cat same.txt; printf é) >longer.txt; : >empty; rm old.txt; pwd";
    let copy = run(&ann, command).await.unwrap();
    assert!(setup.pods.iter().any(|it| it.holds(&copy)), "{copy}");
    assert!(get(&ann, "same.txt").await.unwrap() == text);
    assert!(get(&ann, "longer.txt").await.unwrap() == format!("{text}é"));
    assert_eq!(get(&ann, "empty").await.unwrap(), "");
    assert_eq!(get(&ann, "old.txt").await, None);
    for _ in 0..4 {
        assert_eq!(run(&elsewhere, "pwd").await.unwrap(), copy);
    }
    assert_fails(
        &run(&bob, &format!("cat {}/same.txt", copy.trim())).await,
        "Permission denied",
    );
    // The history has only the start of a long result.
    let turn = start_calls(&ann, "main", &[exec("env; seq 200000; exit 3")]).await;
    let told = crate::tools::results_in(&turn.request(1).await).concat();
    assert_holds(&told, &["GREETING=hello", "\n200000\n", "exit status 3"]);
    assert!(!told.contains(SANDBOX_TOKEN));
}

#[tokio::test]
async fn an_abort_or_the_gateways_death_ends_the_command() {
    let Setup { gateway, ann, .. } = &Setup::start(plan(Shape::Single), config()).await;
    let work = Stubborn::new();
    let command = format!("printf half >log; {}", work.command());
    let turn = start_calls(ann, "main", &[exec(&command)]).await;
    work.started().await;
    ann.abort(&turn).await;
    work.ended().await;
    eventually("the file to be saved", async || {
        get(ann, "log").await.as_deref() == Some("half")
    })
    .await;

    let work = Stubborn::new();
    let _turn = start_calls(ann, &new_session(), &[exec(&work.command())]).await;
    work.started().await;
    gateway.any_pod().kill().await;
    work.ended().await;
}

#[tokio::test]
async fn a_pods_death_is_one_failed_call() {
    let setup = Setup::start(plan(Shape::Single), config()).await;
    let (ann, work) = (&setup.ann, Stubborn::new());
    run(ann, "printf kept >file").await.unwrap();
    let pod = setup.anns_pod().await;
    let command = format!("printf lost >file; {}", work.command());
    let killing = async {
        work.started().await;
        pod.process.kill().await;
    };
    let (told, ()) = tokio::join!(run(ann, &command), killing);
    assert_fails(&told, "its sandbox pod was lost");
    work.ended().await;
    assert_eq!(run(ann, "cat file").await.unwrap(), "kept");
}

#[tokio::test]
async fn a_call_waits_for_a_pod_and_a_background_command_runs_there() {
    let (ports, work) = ([Port::reserve()], Stubborn::new());
    let gateway = using(plan(Shape::Single), &ports, SANDBOX_TOKEN);
    let gateway = gateway.config(config()).start().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let stand_in = tokio::net::TcpListener::bind(ports[0].address())
        .await
        .unwrap();
    let starting = async {
        // The gateway's first try is cut off.
        drop(patiently("a connection", stand_in.accept()).await);
        drop(stand_in);
        SandboxPod::start(&ports[0]).await
    };
    let (copy, pod) = tokio::join!(run(&ann, "pwd"), starting);
    assert!(pod.holds(&copy.unwrap()));

    let command = format!("pwd >place; {}", work.command());
    let call = ("exec", json!({"command": command, "background": true}));
    let [started] = results(&ann, "main", [call]).await;
    let started: Value = serde_json::from_str(&started.unwrap()).unwrap();
    work.started().await;
    ann.call(
        "chat.abort",
        json!({"sessionKey": "main", "runId": started["runId"]}),
    )
    .await;
    work.ended().await;
    eventually("the file to be saved", async || {
        get(&ann, "place").await.is_some_and(|it| pod.holds(&it))
    })
    .await;
}

#[tokio::test]
async fn a_stopping_pod_finishes_its_command_and_takes_no_other() {
    let (setup, folder) = (
        Setup::start(plan(Shape::Single), config()).await,
        open_dir(),
    );
    let (ann, pod) = (&setup.ann, setup.anns_pod().await);
    let flag = folder.path().join("running");
    let command =
        format!(": >{flag:?}; while [ -e {flag:?} ]; do sleep 0.05; done; printf done >file");
    let stopping = async {
        eventually("the command to start", async || flag.exists()).await;
        pod.process.signal(Signal::SIGTERM);
        pod.process.prints("draining").await;
        assert!(!pod.holds(&run(ann, "pwd").await.unwrap()));
        fs::remove_file(&flag).unwrap();
    };
    tokio::join!(run(ann, &command), stopping).0.unwrap();
    assert_eq!(get(ann, "file").await.unwrap(), "done");
    assert!(pod.process.exit_status().await.success());
}

#[tokio::test]
async fn the_gateways_proxy_admits_refuses_and_adds_credentials() {
    let (site, other, mut config) = (Site::start().await, Site::start().await, config());
    let authority = PrivateCa::generate();
    let api = Relay::with_tls(&site.address.to_string(), &authority).await;
    site.page("/v1", "text/plain", "open");
    let open = format!("https://{}/v1", api.address());
    let closed = other.page("/", "text/plain", "closed");
    let credential =
        json!({"url": open, "headers": {"Authorization": "Bearer the-key"}, "tenants": ["ann"]});
    config["tools"]["egress"] = json!({"credentials": [credential]});
    let trusted = authority.file("ca.pem");
    let plan = plan(Shape::Single).variable("SSL_CERT_FILE", trusted.to_str().unwrap());
    let setup = Setup::start(plan, config).await;
    let told = run(&setup.ann, &super::egress::fetch(&[&open, &closed, &open]))
        .await
        .unwrap();
    assert_holds(
        &told,
        &[
            "open\n403 The egress proxy refuses",
            "\nopen\n",
            "[The egress proxy refused a host",
        ],
    );
    assert_holds(
        &site.requests().concat(),
        &["authorization: bearer the-key"],
    );
    assert_eq!(other.requests(), [""; 0]);
}

#[tokio::test]
async fn a_peer_without_the_token_gives_no_work() {
    let setup = Setup::start(plan(Shape::Single), config()).await;
    let other = using(
        plan(Shape::Single),
        &setup.ports,
        "the-token-of-another-gateway",
    );
    let other = other.config(config()).start().await;
    let [stranger] = other.clients_with(["ann"]).await;
    assert_fails(&run(&stranger, "true").await, "another CLAW_SANDBOX_TOKEN");

    // The pod checks for itself: after its greeting and an empty proof, it hangs up.
    let mut stream = tokio::net::TcpStream::connect(setup.ports[0].address())
        .await
        .unwrap();
    stream.write_all(&[0; 64]).await.unwrap();
    let mut answer = Vec::new();
    patiently("the pod to hang up", stream.read_to_end(&mut answer))
        .await
        .unwrap();
    assert_eq!(answer[36..], [0; 32]);
    assert_eq!(run(&setup.ann, "printf ok").await.unwrap(), "ok");

    let mut without_token = claw_gateway(setup.pods[0].home.path());
    let process = Process::spawn(without_token.args(["sandbox", "--port", "0"]));
    assert!(!process.exit_status().await.success());
    assert_holds(&process.stderr(), &["CLAW_SANDBOX_TOKEN must be set"]);
}
