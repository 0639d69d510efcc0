//! OpenAI's own SDKs, against three pods. Both programs do the same, with the scripts that they are given.

use std::path::Path;
use std::process::Command;

use super::*;
use crate::providers::sdks::python;
use crate::tools::{calling, results_in};

async fn passes(mut program: Command, user: &str) {
    let gateway = cluster().await;
    let (chat, hanging) = (counting(), Script::new([Answer::hanging()]));
    let call = calling(&[("weather", json!({"city": "Oslo"}))]);
    let tools = Script::new([
        call.clone(),
        Answer::text("cold"),
        call,
        Answer::text("cold"),
    ]);
    let json = Script::new([Answer::text(r#"{"city":"Oslo"}"#)]);
    let failing = Script::new([Answer::failure(401, "the provider's key is wrong")]);
    let given = json!({
        "urls": Vec::from_iter(gateway.pods.iter().map(|pod| format!("http://{}/v1", pod.address()))),
        "key": user, "image": PNG_URL, "weather": weather_tool(),
        "chat": chat.cue, "tools": tools.cue, "json": json.cue, "failing": failing.cue, "hanging": hanging.cue,
    });
    let process = Process::spawn(program.arg(given.to_string()).env("NO_PROXY", "127.0.0.1"));
    let status = process.exit_status_within(PATIENCE * 3).await;
    assert!(status.success(), "{}", process.stderr());

    assert_eq!(prompt(&chat.request(1).await), [&*chat.cue, "a0", "more"]);
    assert!(chat.request(2).await.body.to_string().contains(PNG_URL));
    assert_eq!(chat.requests().len(), 4);
    for index in [1, 3] {
        assert_eq!(results_in(&tools.request(index).await), ["-3 C"]);
    }
    // The SDK has not tried the failed runs again.
    assert_eq!(failing.requests().len(), 2);
    hanging.disconnected(0).await;
}

#[tokio::test]
async fn the_python_sdk_works() {
    let mut program = Command::new(python());
    program.arg(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/openai_api/sdk.py"
    ));
    passes(program, "ann").await;
}

#[tokio::test]
async fn the_javascript_sdk_works() {
    let mut program = Command::new("node");
    program.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("browser/openai-sdk.js"));
    passes(program, "bob").await;
}
