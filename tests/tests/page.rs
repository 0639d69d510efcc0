//! What the gateway does for the chat page: its files and its link.

use claw_tests::*;

async fn get(url: &str, known_tag: &str) -> reqwest::Response {
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = http.get(url).header("if-none-match", known_tag);
    request.send().await.unwrap()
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
