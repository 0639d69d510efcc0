//! What the gateway does for the chat page: its files, its link, and `markdown.render`.

use claw_tests::*;
use serde_json::{Value, json};

async fn get(url: &str, known_tag: &str) -> reqwest::Response {
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = http.get(url).header("if-none-match", known_tag);
    request.send().await.unwrap()
}

async fn render(params: Value) -> Value {
    let [client] = Deployment::shared(Shape::Single).await.clients().await;
    client.call("markdown.render", params).await["rendered"][0].take()
}

async fn html(text: &str) -> String {
    let rendered = render(json!({"texts": [text]})).await;
    rendered["html"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn the_page_is_served_under_a_strict_policy() {
    let gateway = Deployment::shared(Shape::Single).await;
    let link = gateway.pods[0].announced("Chat page: ").unwrap();
    assert_eq!(link, format!("http://{}/", gateway.pods[0].address()));
    for (path, content_type) in [("", "text/html"), ("assets/main.js", "text/javascript")] {
        let response = get(&format!("{link}{path}"), "\"other\"").await;
        let header = |name| response.headers()[name].to_str().unwrap();
        assert!(header("content-type").starts_with(content_type));
        let policy = header("content-security-policy");
        assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"));
        assert!(!policy.contains("unsafe"));
        let again = get(&format!("{link}{path}"), header("etag")).await;
        assert_eq!(again.status(), 304);
    }
    for path in ["assets/missing.js", "assets/..%2Findex.html", "assets/view"] {
        assert_eq!(get(&format!("{link}{path}"), "").await.status(), 404);
    }
}

#[tokio::test]
async fn the_link_carries_a_generated_token() {
    let home = scratch_dir();
    let mut serve = claw_gateway(home.path());
    let pod = Pod::spawn("pod", serve.args(["serve", "--port", "0"]));
    pod.prints("Chat page: ").await;
    let token = pod.announced("Token: ").unwrap();
    let link = format!("http://{}/#token={token}", pod.address());
    assert_eq!(pod.announced("Chat page: "), Some(link));
}

#[tokio::test]
async fn markdown_is_rendered_as_a_chat_shows_it() {
    for (text, expected) in [
        ("one\r\ntwo", "one<br>\ntwo"),
        ("~~no~~ **yes**", "<del>no</del> <strong>yes</strong>"),
        ("|a|\n|-:|\n|1<br>2|", "<td align=\"right\">1<br>\n2</td>"),
        ("```rust\n<T>\n```", "\"language-rust\">&lt;T&gt;\n</code>"),
        ("`https://a.test`", "<code>https://a.test</code>"),
        ("see https://a.test/x_y_z.", ">https://a.test/x_y_z</a>."),
        ("- [x] done", "<li>☑ done</li>"),
        ("a Vec<String> here", "a Vec&lt;String&gt; here"),
        ("![cat](https://a.test/c.png)", ">Image: cat</a>"),
    ] {
        let html = html(text).await;
        assert!(html.contains(expected), "{text:?} gave {html}");
    }
}

#[tokio::test]
async fn rendered_markdown_runs_and_fetches_nothing() {
    for text in [
        "<script>alert(1)</script>",
        "text <img src=x onerror=alert(1)>",
        "[a](javascript:alert(1)) [b](JaVaScRiPt&#58;alert(1)) <javascript:alert(1)>",
        "[a](data:text/html,x) [b](/attachments/1) [c](//a.test) ![d](javascript:alert(1))",
    ] {
        let html = html(text).await;
        let is_inert = !["<script", "<img", "href"]
            .iter()
            .any(|it| html.contains(it));
        assert!(is_inert, "{text:?} gave {html}");
    }
}

#[tokio::test]
async fn text_that_would_swell_is_shown_as_it_is() {
    let wide_table = "|a".repeat(300) + "\n" + &"|-".repeat(300) + "\n" + &"|x\n".repeat(300);
    for text in [">".repeat(50_000), wide_table] {
        assert!(html(&text).await.starts_with("<pre><code>"));
    }
    let [client] = Deployment::shared(Shape::Single).await.clients().await;
    for texts in [vec!["a".to_owned(); 201], vec!["a".repeat(600_000); 2]] {
        let refusal = client.refused("markdown.render", json!({"texts": texts}));
        assert_has(&refusal.await, json!({"code": "INVALID_REQUEST"}));
    }
}

#[tokio::test]
async fn no_text_makes_a_pod_hold_much_memory() {
    let gateway = Plan::new(Shape::Single).start().await;
    let [client] = gateway.clients().await;
    let table = |quote: &str, end: &str| {
        let line = |cells: String| format!("{quote}{cells}{end}");
        line("|a".repeat(400)) + &line("|-".repeat(400)) + &line("|x".into()).repeat(650) + end
    };
    for piece in [
        table("", "\n"),
        table("> ", "\n"),
        table("", "\r"),
        "&".into(),
    ] {
        let text = piece.repeat((1 << 20) / piece.len());
        let params = json!({"texts": [text], "streaming": true});
        let rendered = client.call("markdown.render", params).await;
        assert!(rendered.to_string().len() < 8 << 20);
    }
    let status = std::fs::read_to_string(format!("/proc/{}/status", gateway.pods[0].id())).unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    let kilobytes: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
    assert!(kilobytes < 200_000, "{peak}");
}

#[tokio::test]
async fn rendering_a_growing_tail_gives_the_same_as_rendering_the_whole() {
    let text = "# 題\n\n1. one\n\n2. two\n\n---\n\n    indented\n\nSetext\n---\n\n```\na\n\nb\n```\n\n|a|\n|-|\n|1|\n\nEnd 🦀";
    let (mut settled, mut last) = (String::new(), json!({"tail": ""}));
    for character in text.chars() {
        let tail = format!("{}{character}", last["tail"].as_str().unwrap());
        last = render(json!({"texts": [tail], "streaming": true})).await;
        settled += last["html"].as_str().unwrap();
    }
    assert_eq!(last["tail"], "|a|\n|-|\n|1|\n\nEnd 🦀");
    assert_eq!(
        settled + last["tailHtml"].as_str().unwrap(),
        html(text).await
    );
}
