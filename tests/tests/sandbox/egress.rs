//! The egress proxy.

use std::io::{Cursor, Write};

use super::*;
use crate::tools::web_fetch::site::Site;

const KEY: &str = "the-key-of-the-api";

/// Prints each URL's text, or why there is none.
pub fn fetch(urls: &[&str]) -> String {
    python(&format!(
        "import urllib.request, urllib.error
for url in {urls:?}:
  try: print(urllib.request.urlopen(url).read().decode())
  except urllib.error.HTTPError as error: print(error.code, error.read().decode().strip())
  except OSError as error: print(error)"
    ))
}

async fn start_trusting(authority: &PrivateCa, egress: Value) -> (Deployment, [Client; 2]) {
    let mut config = config();
    config["tools"]["egress"] = egress;
    config["gateway"]["auth"]["tokens"][0]["scopes"] = json!(["operator.admin"]);
    let plan = plan(Shape::Single).variable("API_KEY", KEY);
    let plan = plan.variable("SSL_CERT_FILE", authority.file("ca.pem").to_str().unwrap());
    // The network is closed without any help from Landlock.
    let plan = plan.variable("CLAW_TEST_LANDLOCK_ABI", "2");
    let gateway = plan.config(config).start().await;
    let clients = gateway.clients_with(["ann", "bob"]).await;
    (gateway, clients)
}

#[tokio::test]
async fn only_listed_hosts_pass_and_refusals_are_explained_and_audited() {
    let (listed, other) = (Site::start().await, Site::start().await);
    let egress = json!({"allow": [listed.address.to_string()]});
    let (_gateway, [ann, _]) = start_trusting(&PrivateCa::generate(), egress).await;
    let (open, closed) = (
        listed.page("/", "text/plain", "open"),
        other.page("/", "text/plain", "closed"),
    );
    let away = listed.redirect("/away", &closed);
    let told = run(
        &ann,
        &fetch(&[&open, &closed, &closed.replace("http:", "https:"), &away]),
    )
    .await
    .unwrap();
    let refusal = format!(
        "403 The egress proxy refuses {}, because tools.egress.allow",
        other.address
    );
    assert!(told.starts_with(&format!("open\n{refusal}")), "{told}");
    assert_holds(
        &told,
        &[
            "Tunnel connection failed: 403",
            "[The egress proxy refused a host",
        ],
    );

    // The proxy's real port opens neither another host nor, without the password, the proxy.
    let around = "import socket, sys\nport = socket.socket().getpeername()[1]\n\
        print(socket.socket().connect_ex(('127.0.0.1', port)))";
    assert_eq!(run(&ann, &python(around)).await.unwrap().trim(), "13");
    assert_eq!(other.requests(), [""; 0]);

    let audit = ann.call("audit.list", json!({})).await;
    let refusals = Vec::from_iter(
        items(&audit["records"])
            .iter()
            .filter(|it| it["action"] == "egress.refused"),
    );
    assert_eq!(refusals.len(), 1, "{audit}");
    assert_has!(refusals[0], {"tenant": "ann", "details": {"host": "127.0.0.1", "port": other.address.port()}});
}

#[tokio::test]
async fn a_credential_reaches_its_url_for_its_tenants_and_never_the_command() {
    let (site, authority) = (Site::start().await, PrivateCa::generate());
    let api = Relay::with_tls(&site.address.to_string(), &authority).await;
    let false_api = Relay::with_tls(&site.address.to_string(), &PrivateCa::generate()).await;
    let credential = |relay: &Relay| json!({"url": format!("https://{}/v1", relay.address()), "headers": {"Authorization": "Bearer ${API_KEY}"}, "tenants": ["ann"]});
    let egress = json!({"credentials": [credential(&api), credential(&false_api)]});
    let (_gateway, [ann, bob]) = start_trusting(&authority, egress).await;
    site.page("/v1/items?a=b", "text/plain", "items");
    let url = |path| format!("https://{}{path}", api.address());
    let call = fetch(&[&url("/v1/items?a=b")]);
    let told = run(&ann, &format!("env; {call}")).await.unwrap();
    assert!(
        told.trim().ends_with("\nitems") && !told.contains(KEY),
        "{told}"
    );

    for path in [
        "/admin",
        "/v1x",
        "/v1/../admin",
        "/v1/%2e%2e/admin",
        "/v1/..%2fadmin",
    ] {
        assert_holds(
            &run(&ann, &fetch(&[&url(path)])).await.unwrap(),
            &["403", "only some of its paths"],
        );
    }
    assert_holds(
        &run(&bob, &call).await.unwrap(),
        &["403", "does not list it"],
    );
    let unverified = fetch(&[&format!("https://{}/v1/items", false_api.address())]);
    assert_holds(
        &run(&ann, &unverified).await.unwrap(),
        &["502", "certificate"],
    );
    let tricks = format!(
        "import urllib.request as r
r.urlopen(r.Request({:?}, headers={{'Authorization': 'mine'}}))
try: r.urlopen(r.Request({:?}, method='TRACE'))
except OSError as error: print(error)",
        url("/v1/items?a=b"),
        url("/v1/items")
    );
    assert_holds(
        &run(&ann, &python(&tricks)).await.unwrap(),
        &["403", "TRACE"],
    );
    let requests = Vec::from_iter(site.requests().into_iter().filter(|it| !it.is_empty()));
    assert_eq!(requests.len(), 2, "{requests:?}");
    for request in requests {
        assert_holds(&request, &[&format!("authorization: bearer {KEY}\r\n")]);
        assert!(!request.contains("mine"));
    }
}

#[tokio::test]
async fn a_program_outside_cannot_use_a_commands_proxy_and_an_abort_closes_its_connections() {
    let (site, folder) = (Site::start().await, open_dir());
    let egress = json!({"allow": [site.address.to_string()]});
    let (_gateway, [ann, _]) = start_trusting(&PrivateCa::generate(), egress).await;
    let file = folder.path().join("port");
    let note_port =
        format!("import socket\nopen({file:?}, 'w').write(str(socket.socket().getpeername()[1]))");
    let command = format!("{}\n{}", python(&note_port), fetch(&[&site.stalling()]));
    let turn = start_calls(&ann, "main", &[exec(&command)]).await;
    site.open_connections_become(1).await;
    let proxy = reqwest::Proxy::all(format!(
        "http://127.0.0.1:{}",
        fs::read_to_string(file).unwrap()
    ));
    let client = reqwest::Client::builder()
        .proxy(proxy.unwrap())
        .build()
        .unwrap();
    client
        .get(site.page("/", "text/plain", ""))
        .send()
        .await
        .unwrap_err();
    ann.abort(&turn).await;
    site.open_connections_become(0).await;
    assert_eq!(site.requests().len(), 1);
}

#[tokio::test]
async fn pip_installs_from_a_listed_index_and_the_package_stays() {
    let (site, authority) = (Site::start().await, PrivateCa::generate());
    let index = Relay::with_tls(&site.address.to_string(), &authority).await;
    let mut wheel = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in [
        ("greeting.py", "print('installed')"),
        (
            "greeting-1.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n",
        ),
        (
            "greeting-1.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        ),
        ("greeting-1.dist-info/RECORD", ""),
    ] {
        wheel
            .start_file(name, zip::write::SimpleFileOptions::default())
            .unwrap();
        wheel.write_all(text.as_bytes()).unwrap();
    }
    let file = "/greeting-1-py3-none-any.whl";
    site.respond(
        file,
        "200 OK\r\nConnection: close",
        &wheel.finish().unwrap().into_inner(),
    );
    let head = "200 OK\r\nConnection: close\r\nContent-Type: text/html";
    site.respond(
        "/greeting/",
        head,
        format!("<a href='{file}'>wheel</a>").as_bytes(),
    );
    let egress = json!({"allow": [index.address().to_string()]});
    let (mut gateway, [ann, _]) = start_trusting(&authority, egress).await;
    let install = format!(
        "python3 -m pip install --user --disable-pip-version-check -i https://{}/ greeting",
        index.address()
    );
    assert_holds(
        &run(&ann, &install).await.unwrap(),
        &["Successfully installed"],
    );
    gateway.restart().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    assert_eq!(
        run(&ann, "python3 -c 'import greeting'")
            .await
            .unwrap()
            .trim(),
        "installed"
    );
}
