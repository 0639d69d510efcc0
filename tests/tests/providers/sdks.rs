//! The providers' own code checks the stand-ins' streams, and Mistral's checks our requests.

use std::path::{Path, PathBuf};
use std::process::Command;

use claw_tests::model::Script;

use super::histories::abort_after_a_result;
use super::*;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/providers/sdk_check.py");
/// 1.11.0 is the last `mistral-common` that refuses a user message straight after a tool's result.
const PACKAGES: [&str; 3] = [
    "openai==3.76.1",
    "anthropic==2.25.0",
    "mistral-common==1.11.0",
];

/// A Python with the packages. pip fetches them into the build folder the first time.
pub fn python() -> PathBuf {
    static INSTALLING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _alone = INSTALLING.lock();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(PACKAGES.join("-"));
    let (python, installed) = (folder.join("bin/python"), folder.join("installed"));
    if !installed.exists() {
        let run = |command: &mut Command| {
            let output = command
                .output()
                .expect("python3 runs; tests/run installs it");
            assert!(output.status.success(), "{output:?}");
        };
        run(Command::new("python3")
            .args(["-m", "venv", "--clear"])
            .arg(&folder));
        run(Command::new(&python)
            .args(["-m", "pip", "install", "--quiet", "--no-compile"])
            .args(PACKAGES));
        std::fs::write(installed, "").unwrap();
    }
    python
}

#[tokio::test]
async fn the_providers_own_code_accepts_our_streams_and_requests() {
    let python = python();
    let providers = json!({"other": listing("openai-completions", &["m"]), "mistral": listing("openai-completions", &["large"])});
    let (office, key) = (
        Office::open(Plan::new(Shape::Single), providers, "other/m").await,
        new_session(),
    );
    abort_after_a_result(&office, &key).await;
    office.choose(&key, "mistral/large").await;
    let mut requests = office.play(reading(&key, Answer::stream())).await;
    abort_after_a_result(&office, &key).await;
    requests.push(office.next_request(&key).await);

    let answer = Answer::stream()
        .reasoning("musing")
        .signature("signed")
        .delta("Look")
        .delta("ing.");
    let script = Script::new([answer.call("call_1", "read", json!({"path": "a"})).finish()]);
    let file = office.workspace.path().join("requests.json");
    std::fs::write(&file, json!(requests).to_string()).unwrap();
    let mut check = Command::new(python);
    check
        .args([SCRIPT, &model::url_for("sdk"), &script.cue])
        .arg(file)
        .env("NO_PROXY", "127.0.0.1");
    let output = check.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    assert_eq!(script.requests().len(), 3);
}
