//! Files over HTTP, and messages that name them by id.

use base64::prelude::{BASE64_STANDARD, Engine};
use claw_tests::{model::Answer, *};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

const IMAGE: &[u8] = b"\x89PNG\r\n\x1a\n and its pixels";
const SVG: &[u8] = b"<svg xmlns='http://www.w3.org/2000/svg'/>";

on_both!(own:
    an_upload_is_sent_through_another_pod_and_again_after_a_failure,
    repeats_that_race_the_send_of_an_upload_are_all_acknowledged,
    only_its_tenant_reaches_a_file_and_only_its_uploader_discards_it,
    a_file_is_refused_at_upload_or_works,
    unsent_uploads_make_room_and_expire,
    the_files_of_a_message_are_bounded,
);

/// Ann, Cat and the reader share a tenant, and Bob has his own.
async fn start(plan: Plan) -> Deployment {
    let member = |name| json!({"name": name, "token": name, "tenant": "team"});
    let mut reader = member("reader");
    reader["scopes"] = json!(["operator.read"]);
    let tokens = json!([member("ann"), member("cat"), reader, {"name": "bob", "token": "bob"}]);
    let gateway =
        json!({"auth": {"tokens": tokens}, "controlUi": {"allowedOrigins": ["https://app.test"]}});
    plan.config(json!({"gateway": gateway})).start().await
}

/// A request to the host of a `ws://` URL.
pub fn http(method: Method, url: &str, path: &str) -> RequestBuilder {
    let client = reqwest::Client::builder().no_proxy().timeout(PATIENCE);
    client
        .build()
        .unwrap()
        .request(method, url.replacen("ws", "http", 1) + path)
}

pub fn post(gateway: &Deployment, token: &str, mime_type: &str, content: &[u8]) -> RequestBuilder {
    let request = http(Method::POST, &gateway.any_pod().url(), "/attachments");
    request
        .bearer_auth(token)
        .header("content-type", mime_type)
        .body(content.to_vec())
}

/// The JSON of a response that must have this status.
pub async fn answer(request: RequestBuilder, status: u16) -> Value {
    let response = request.send().await.unwrap();
    let (actual, body) = (response.status(), response.text().await.unwrap());
    assert_eq!(actual, status, "{body}");
    body.parse().unwrap()
}

pub async fn upload(gateway: &Deployment, token: &str, mime_type: &str, content: &[u8]) -> Value {
    answer(post(gateway, token, mime_type, content), 201).await
}

pub fn about(gateway: &Deployment, method: Method, token: &str, file: &Value) -> RequestBuilder {
    let path = format!("/attachments/{}", file["id"].as_str().unwrap());
    http(method, &gateway.any_pod().url(), &path).bearer_auth(token)
}

pub async fn status(gateway: &Deployment, method: Method, token: &str, file: &Value) -> u16 {
    let response = about(gateway, method, token, file).send().await.unwrap();
    response.status().as_u16()
}

pub fn carrying(run: Run, files: &[&Value]) -> Run {
    let named = files
        .iter()
        .map(|file| json!({"id": file["id"], "fileName": "Größe.dat"}));
    run.with("attachments", named.collect::<Value>())
}

async fn an_upload_is_sent_through_another_pod_and_again_after_a_failure(plan: Plan) {
    let gateway = start(plan).await;
    let image = upload(&gateway, "ann", "image/jpeg", IMAGE).await;
    assert_has!(image, {"mimeType": "image/png", "sizeBytes": IMAGE.len(), "textBytes": null});
    let [ann, elsewhere] = gateway.clients_with(["ann", "ann"]).await;
    let preview = about(&gateway, Method::GET, "ann", &image)
        .send()
        .await
        .unwrap();
    assert_eq!(preview.bytes().await.unwrap(), IMAGE);

    let failing = Run::new("first", [Answer::failure(400, "no")]);
    let failing = ann.start(carrying(failing, &[&image])).await;
    assert_has!(ann.ending(&failing.id).await, {"state": "error"});
    let sent = ann.idle("first").await["messages"][0]["__openclaw"]["media"][0].take();
    assert_has!(sent, {"kind": "image", "fileName": "Größe.dat", "sizeBytes": IMAGE.len()});
    assert_eq!(status(&gateway, Method::GET, "ann", &image).await, 404);
    // A repeat is known by its key, although its upload has moved.
    assert_has!(elsewhere.refused("chat.send", failing.params.clone()).await, {"code": "UNAVAILABLE"});

    let notes = upload(&gateway, "ann", "text/csv", "\u{feff}a,é\r\n1,2".as_bytes()).await;
    assert_has!(notes, {"mimeType": "text/csv", "sizeBytes": 12, "textBytes": 8});
    let retry = carrying(Run::answering("second", "seen"), &[&sent, &notes, &notes]);
    let retry = elsewhere.start(retry).await;
    ann.ends(&retry, "final", "seen").await;
    assert_has!(ann.send(&retry).await, {"status": "ok"});
    let prompt = retry.request(0).await.body.to_string();
    assert!(
        prompt.contains(&BASE64_STANDARD.encode(IMAGE)) && prompt.contains(r"a,é\n1,2"),
        "{prompt}"
    );

    ann.call("sessions.delete", json!({"key": "first"})).await;
    let copy = ann.idle("second").await["messages"][0]["__openclaw"]["media"][0].take();
    assert_eq!(status(&gateway, Method::GET, "ann", &sent).await, 404);
    assert_eq!(status(&gateway, Method::DELETE, "ann", &copy).await, 204);
    assert_eq!(status(&gateway, Method::GET, "ann", &copy).await, 200);
}

async fn only_its_tenant_reaches_a_file_and_only_its_uploader_discards_it(plan: Plan) {
    let gateway = start(plan).await;
    let posting = |token| post(&gateway, token, "text/plain", b"notes");
    assert_has!(answer(posting("wrong"), 401).await, {"error": {"code": "INVALID_REQUEST"}});
    assert_has!(answer(posting("reader"), 403).await, {"error": {"code": "FORBIDDEN"}});
    for origin in ["https://other.test", "null"] {
        let refusal = answer(posting("ann").header("origin", origin), 403).await;
        assert!(
            refusal["error"]["message"].to_string().contains("origin"),
            "{refusal}"
        );
    }
    let file = answer(posting("ann").header("origin", "https://app.test"), 201).await;

    let [ann, bob] = gateway.clients_with(["ann", "bob"]).await;
    let missing = json!({"details": {"reason": "missing-attachment"}});
    let sending = carrying(Run::answering("main", "never"), &[&file]);
    assert_has(
        &bob.refused("chat.send", sending.params.clone()).await,
        missing.clone(),
    );
    assert_has!(bob.history("main").await, {"sessionId": null});
    assert_has!(answer(about(&gateway, Method::GET, "bob", &file), 404).await, {"error": missing});
    for id in ["no-uuid", "%00", "%ff"] {
        assert_has!(answer(about(&gateway, Method::GET, "ann", &json!({"id": id})), 404).await, {"error": missing});
    }

    answer(
        about(&gateway, Method::DELETE, "ann", &file).header("origin", "https://other.test"),
        403,
    )
    .await;
    for (token, discarding, fetching) in [
        ("reader", 403, 200),
        ("bob", 204, 200),
        ("cat", 204, 200),
        ("ann", 204, 404),
    ] {
        assert_eq!(
            status(&gateway, Method::DELETE, token, &file).await,
            discarding,
            "{token}"
        );
        assert_eq!(
            status(&gateway, Method::GET, "reader", &file).await,
            fetching,
            "{token}"
        );
    }
    assert_has(
        &ann.refused("chat.send", sending.params.clone()).await,
        missing,
    );
}

async fn a_file_is_refused_at_upload_or_works(plan: Plan) {
    let gateway = start(plan).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let refusal = answer(post(&gateway, "ann", "text/plain", b""), 422).await;
    assert_has!(refusal, {"error": {"details": {"reason": "invalid-attachment"}}});
    // A wrong label must not make a provider get an image that is none.
    assert_has!(upload(&gateway, "ann", "image/png", b"\0no image").await, {"mimeType": "application/octet-stream"});
    for mime_type in ["", "application/octet-stream", "text/html", "image/svg+xml"] {
        let file = upload(&gateway, "ann", mime_type, SVG).await;
        let fetched = about(&gateway, Method::GET, "ann", &file)
            .send()
            .await
            .unwrap();
        assert_eq!(fetched.headers()["content-disposition"], "attachment");
        let run = ann
            .start(carrying(Run::answering(&new_session(), "read"), &[&file]))
            .await;
        ann.ends(&run, "final", "read").await;
        assert!(texts(&run.request(0).await.body)[1].contains("<svg xmlns"));
    }
}

async fn unsent_uploads_make_room_and_expire(plan: Plan) {
    let gateway = start(plan).await;
    let mut database = gateway.database().await;
    let mut change = async |statement: &'static str, file: &Value| {
        let statement = sqlx::query(statement).bind(file["id"].as_str().unwrap().to_owned());
        statement.execute(&mut database).await.unwrap();
    };
    let small = async |token| upload(&gateway, token, "text/plain", b"notes").await;
    let is_kept = async |file: &Value| status(&gateway, Method::GET, "ann", file).await == 200;
    let (teammates, oldest) = (small("cat").await, small("ann").await);
    change(
        "UPDATE uploads SET at = at - 1000, bytes = 256 * 1024 * 1024 - 5 WHERE id = $1",
        &oldest,
    )
    .await;
    let second = small("ann").await;
    assert!(is_kept(&oldest).await);
    let third = small("ann").await;
    assert!(!is_kept(&oldest).await && is_kept(&second).await);

    change("UPDATE uploads SET at = at - 1000 WHERE id = $1", &second).await;
    let fill_to_500 = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 498)
        INSERT INTO uploads SELECT tenant, id || n, uploader, at, mime_type, bytes, blob FROM uploads, numbers WHERE id = $1";
    change(fill_to_500, &third).await;
    let last = small("ann").await;
    assert!(!is_kept(&second).await && is_kept(&third).await && is_kept(&teammates).await);

    change(
        "UPDATE uploads SET at = at - 6 * 86400000 WHERE id = $1",
        &last,
    )
    .await;
    change(
        "UPDATE uploads SET at = at - 7 * 86400000 WHERE id = $1",
        &third,
    )
    .await;
    eventually("the upload to expire", async || !is_kept(&third).await).await;
    assert!(is_kept(&last).await);
}

async fn the_files_of_a_message_are_bounded(plan: Plan) {
    let gateway = start(plan).await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let image = upload(
        &gateway,
        "ann",
        "image/png",
        &[IMAGE, &vec![0; 5 << 20]].concat(),
    )
    .await;
    let run = carrying(Run::answering("main", "never"), &[&image; 13]);
    assert_has!(ann.refused("chat.send", run.params.clone()).await, {"details": {"reason": "too-large-attachment"}});
    assert_eq!(status(&gateway, Method::GET, "ann", &image).await, 200);
    let nameless = Run::answering("main", "never").with("attachments", json!([{"fileName": "a"}]));
    assert_has!(ann.refused("chat.send", nameless.params.clone()).await, {"details": {"reason": "invalid-attachment"}});
}

/// Announces `bytes`, and sends five of them.
pub async fn begin_upload(pod: &Pod, bytes: usize) -> TcpStream {
    let mut stream = TcpStream::connect(pod.address()).await.unwrap();
    let head = format!(
        "POST /attachments HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer ann\r\nConnection: close\r\nContent-Length: {bytes}\r\n\r\nbegun"
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

pub async fn response(mut stream: TcpStream) -> String {
    let mut response = String::new();
    patiently("the response", stream.read_to_string(&mut response))
        .await
        .unwrap();
    response
}

#[tokio::test]
async fn a_slow_upload_holds_up_no_chat_and_a_broken_one_is_not_stored() {
    let gateway = start(Plan::new(Shape::Single)).await;
    let (pod, [ann]) = (gateway.any_pod(), gateway.clients_with(["ann"]).await);
    let (mut slow, mut broken) = (begin_upload(pod, 10).await, begin_upload(pod, 10).await);
    ann.turn("main", "meanwhile").await;

    broken.shutdown().await.unwrap();
    assert!(!response(broken).await.contains(" 201 "));
    assert!(!gateway.stores("begun").await);
    slow.write_all(b" done").await.unwrap();
    assert!(response(slow).await.starts_with("HTTP/1.1 201"));

    let refusal = response(begin_upload(pod, 20 << 20).await).await;
    assert!(
        refusal.starts_with("HTTP/1.1 413") && refusal.contains("too-large-attachment"),
        "{refusal}"
    );
}

#[tokio::test]
async fn the_largest_file_passes_nginx_from_the_gateways_own_origin() {
    let settings = json!({"trustedProxies": ["127.0.0.1"], "auth": {
        "mode": "trusted-proxy",
        "trustedProxy": {"userHeader": "x-forwarded-user", "allowLoopback": true},
    }});
    let gateway = Plan::new(Shape::Cluster)
        .config(json!({"gateway": settings}))
        .start()
        .await;
    let nginx = Nginx::start(&gateway.pods, &["ann"]).await;
    let posting = |origin: &str, bytes| {
        let request =
            http(Method::POST, &nginx.url(), "/attachments").basic_auth("ann", Some("ann"));
        request.header("origin", origin).body(vec![b'a'; bytes])
    };
    answer(posting("https://other.test", 1), 403).await;
    let own_origin = nginx.url().replacen("ws", "http", 1);
    assert_has!(answer(posting(&own_origin, 19_464_192), 201).await, {"sizeBytes": 19_464_192});
}

async fn repeats_that_race_the_send_of_an_upload_are_all_acknowledged(plan: Plan) {
    let gateway = start(plan).await;
    let clients = gateway.clients_with(["ann"; 12]).await;
    for _ in 0..10 {
        let (file, key) = (
            upload(&gateway, "ann", "text/plain", b"figures").await,
            new_session(),
        );
        let run = carrying(Run::answering(&key, "read"), &[&file]);
        let answers = futures_util::future::join_all(clients.iter().map(|it| it.send(&run))).await;
        let started = answers.iter().filter(|it| it["status"] == "started");
        assert_eq!(started.count(), 1);
        assert_has!(clients[0].idle(&key).await, {"totalMessages": 2});
    }
}
