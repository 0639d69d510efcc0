//! `web_fetch`: who has it, and how a call ends.

mod addresses;
mod content;
pub mod site;

use super::*;
use site::Site;

/// `web_fetch` is on, and may reach the tests' servers. Ann and Bob have write scope.
fn fetch_config(fetch: Value) -> Value {
    let mut config = config();
    let tokens = ["ann", "bob"].map(|name| json!({"name": name, "token": name}));
    config["gateway"] = json!({"auth": {"tokens": tokens}});
    config["tools"] = json!({
        "alsoAllow": ["web_fetch"],
        "egress": {"allow": ["127.0.0.1"]},
        "web": {"fetch": fetch},
    });
    config
}

async fn start(config: Value) -> (Deployment, Client) {
    let gateway = Plan::new(Shape::Single).config(config).start().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    (gateway, ann)
}

fn call(url: &str) -> (&'static str, Value) {
    ("web_fetch", json!({"url": url}))
}

async fn fetch(client: &Client, url: &str) -> Result<String, String> {
    let [result] = results(client, &new_session(), [call(url)]).await;
    result
}

/// The whole result, as the model gets it.
async fn given(client: &Client, arguments: Value) -> String {
    let run = start_calls(client, &new_session(), &[("web_fetch", arguments)]).await;
    client.ends(&run, "final", "done").await;
    results_in(&run.request(1).await).remove(0)
}

/// The page's text in a result, and the note after the closing mark.
#[track_caller]
fn text_and_note(result: &str) -> (&str, &str) {
    let (_, marked) = result.split_once("<<<UNTRUSTED ").expect(result);
    let (id, marked) = marked.split_once(">>>").unwrap();
    let (inside, note) = (marked.split_once(&format!("\n<<<END UNTRUSTED {id}>>>"))).expect(result);
    (inside.split_once("\n\n").unwrap().1, note.trim())
}

async fn text_at(client: &Client, url: &str) -> String {
    let result = given(client, json!({"url": url})).await;
    let (text, note) = text_and_note(&result);
    assert_eq!(note, "", "{url}");
    text.to_owned()
}

#[tokio::test]
async fn it_is_off_until_a_rule_names_it() {
    let site = Site::start().await;
    let url = site.page("/", "text/plain", "Hello");
    let mut config = fetch_config(json!({"enabled": true}));
    config["tools"]["alsoAllow"] = json!(["*", "group:openclaw"]);
    config["agents"]["entries"] = json!({"main": {}, "web": {"tools": {"allow": ["group:web"]}}});
    let (_on, ann) = start(config).await;
    assert_fails(&fetch(&ann, &url).await, "no tool named");
    let (_disabled, other) = start(fetch_config(json!({"enabled": false}))).await;
    assert_fails(&fetch(&other, &url).await, "no tool named");
    assert_eq!(site.requests().len(), 0);

    let [result] = results(&ann, "agent:web:main", [call(&url)]).await;
    assert_eq!(text_and_note(&result.unwrap()), ("Hello", ""));
    let tools = effective(&ann, "agent:web:main").await;
    assert_eq!(listed(&tools), ["web_fetch"]);
}

on_both!(own: an_abort_closes_the_connection);

async fn an_abort_closes_the_connection(plan: Plan) {
    let config = fetch_config(json!({"timeoutSeconds": 600}));
    let (gateway, site) = (plan.config(config).start().await, Site::start().await);
    let [ann, elsewhere] = gateway.clients_with(["ann", "ann"]).await;
    let run = start_calls(&ann, "main", &[call(&site.stalling())]).await;
    site.open_connections_become(1).await;
    elsewhere.abort(&run).await;
    site.open_connections_become(0).await;
    assert_has!(ann.ending(&run.id).await, {"state": "aborted"});

    let url = site.page("/", "text/plain", "Hello");
    assert_eq!(text_at(&elsewhere, &url).await, "Hello");
    site.open_connections_become(0).await;
}

#[tokio::test]
async fn a_stalled_response_times_out() {
    let (_gateway, ann) = start(fetch_config(json!({"timeoutSeconds": 1}))).await;
    let site = Site::start().await;
    assert_fails(&fetch(&ann, &site.stalling()).await, "timed out after 1 s");
    site.open_connections_become(0).await;
}

#[tokio::test]
async fn one_tenants_slow_pages_leave_room_for_another() {
    let mut config = fetch_config(json!({"timeoutSeconds": 600}));
    config["gateway"]["limits"] = json!({"memoryBytes": 512 << 20});
    let ((gateway, ann), site) = (start(config).await, Site::start().await);
    let calls = vec![call(&site.stalling()); 8];
    let mut runs = Vec::new();
    for _ in 0..5 {
        runs.push(start_calls(&ann, &new_session(), &calls).await);
    }
    let waiting = r#"claw_limit_waiting{limit="webFetchBytes"}"#;
    gateway.any_pod().metric_becomes(waiting, 31.0).await;
    site.open_connections_become(9).await;

    let [bob] = gateway.clients_with(["bob"]).await;
    let url = site.page("/", "text/plain", "Hello");
    assert_eq!(text_at(&bob, &url).await, "Hello");
}

#[tokio::test]
async fn redirects_are_counted_and_carry_nothing_over() {
    let (_gateway, ann) = start(fetch_config(json!({"userAgent": "Tester/1"}))).await;
    let site = Site::start().await;
    let end = site.page("/0", "text/plain", "Hello");
    let hops = [1, 2, 3, 4].map(|n| site.redirect(&format!("/{n}"), &(n - 1).to_string()));
    let result = fetch(&ann, &hops[2]).await.unwrap();
    assert!(result.contains(&format!("URL: {end}\n\nHello")), "{result}");
    assert_fails(&fetch(&ann, &hops[3]).await, "redirects more than 3 times");
    for request in site.requests() {
        assert!(request.contains("user-agent: tester/1\r\n"), "{request}");
        assert!(
            !request.contains("cookie") && !request.contains("referer"),
            "{request}"
        );
    }

    let too_long = format!("{end}?{}", "a".repeat(9000));
    for (url, cause) in [
        (end.replace("//", "//ann:secret@"), "a password"),
        (end.replace("http", "ftp"), "does not start with http"),
        (
            "file:///no/such/file".to_owned(),
            "does not start with http",
        ),
        (too_long, "too long"),
    ] {
        let before = site.requests().len();
        let calls = [call(&url), call(&site.redirect("/on", &url))];
        for result in results(&ann, &new_session(), calls).await {
            assert_fails(&result, cause);
        }
        assert_eq!(site.requests().len(), before + 1);
    }
    assert_fails(&fetch(&ann, "/0").await, "The URL is not valid");
}

#[tokio::test]
async fn https_needs_a_trusted_certificate() {
    let site = Site::start().await;
    site.page("/", "text/plain", "Hello");
    let (trusted, unknown) = (PrivateCa::generate(), PrivateCa::generate());
    let plan = Plan::new(Shape::Single).config(fetch_config(json!({})));
    let plan = plan.variable("SSL_CERT_FILE", trusted.file("ca.pem").to_str().unwrap());
    let gateway = plan.start().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let target = site.address.to_string();
    let url = |relay: &Relay| format!("https://{}/", relay.address());

    let relay = Relay::with_tls(&target, &trusted).await;
    assert_eq!(text_at(&ann, &url(&relay)).await, "Hello");
    let relay = Relay::with_tls(&target, &unknown).await;
    assert_fails(
        &fetch(&ann, &url(&relay)).await,
        "certificate is not trusted",
    );
    let closed = Port::reserve();
    let refused = fetch(&ann, &format!("http://{}/", closed.address())).await;
    assert_eq!(refused.unwrap_err(), "The server cannot be reached.");
}
