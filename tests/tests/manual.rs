//! The manual's examples, links and lists hold for the program as it is.

use std::path::{Path, PathBuf};
use std::process::Command;

use claw_tests::*;

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn read(page: impl AsRef<Path>) -> String {
    std::fs::read_to_string(repository().join(page)).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let docs = std::fs::read_dir(repository().join("docs"))
        .unwrap()
        .map(|file| file.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|it| it == "md"))
        .chain([repository().join("README.md")])
        .collect()
}

/// The fenced blocks in a language, from every page.
fn blocks(language: &str) -> Vec<String> {
    let text: String = pages().into_iter().map(read).collect();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned()))
        .collect()
}

/// The arguments of each line that runs the program, up to a pipe, a redirection or a comment.
fn commands(script: &str) -> Vec<String> {
    let lines = script.replace("\\\n", " ");
    let arguments = lines.lines().filter_map(|line| {
        let (before, arguments) = line.trim().split_once("claw-gateway ")?;
        before
            .split_whitespace()
            .all(|word| word.contains('='))
            .then_some(arguments)
    });
    let ends = [" | ", " > ", " < ", "  "];
    arguments
        .map(|line| {
            ends.iter()
                .fold(line, |line, end| line.split(end).next().unwrap())
                .to_owned()
        })
        .collect()
}

async fn output(command: &mut Command) -> String {
    let process = Process::spawn(command);
    assert!(process.exit_status().await.success(), "{command:?}");
    process.stdout() + &process.stderr()
}

/// Lets a shell split the arguments.
fn typed(arguments: &str, home: &Path) -> Command {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", &format!("\"$0\" {arguments}")])
        .arg(claw_gateway(home).get_program());
    shell.env_clear().env("HOME", home).current_dir(home);
    shell
}

#[tokio::test]
async fn every_command_has_examples_and_their_flags_exist() {
    let home = scratch_dir();
    let mut examples = blocks("sh").concat();
    for command in [
        "",
        "serve",
        "sandbox",
        "chat",
        "call",
        "sign-in",
        "sign-out",
        "check-config",
        "export",
        "import",
        "completions",
    ] {
        let help = output(&mut typed(&format!("{command} --help"), home.path())).await;
        examples += help.split_once("Examples:").expect(command).1;
    }
    let commands = commands(&examples);
    assert!(commands.len() > 20, "{commands:?}");
    for arguments in commands.iter().filter(|it| !it.starts_with("help")) {
        // Whatever comes before `--help` is parsed, and nothing is carried out.
        output(&mut typed(&format!("{arguments} --help"), home.path())).await;
    }
    let version = output(&mut typed("--version", home.path())).await;
    assert_eq!(
        version,
        concat!("claw-gateway ", env!("CARGO_PKG_VERSION"), "\n")
    );
}

#[tokio::test]
async fn bash_completes_commands_and_flags() {
    let home = scratch_dir();
    let script = r#"source <("$0" completions bash)
        complete_with=$(complete -p claw-gateway | grep -o '_claw[^ ]*')
        COMP_WORDS=(claw-gateway import --pre) COMP_CWORD=2
        "$complete_with" claw-gateway --pre import && echo "${COMPREPLY[@]}""#;
    let completed = output(
        Command::new("bash")
            .args(["-c", script])
            .arg(claw_gateway(home.path()).get_program()),
    )
    .await;
    assert_eq!(completed, "--prefix\n");
}

#[tokio::test]
async fn the_calls_are_answered() {
    let config = serde_json::json!({"gateway": {"auth": {"tokens": [
        {"name": "ops", "token": "the-operators-token", "scopes": ["operator.admin"], "crossTenant": true},
    ]}}});
    let (gateway, home) = (
        Plan::new(Shape::Single).config(config).start().await,
        scratch_dir(),
    );
    let calls = Vec::from_iter(
        commands(&blocks("sh").concat())
            .into_iter()
            .filter(|it| it.starts_with("call ")),
    );
    assert!(calls.len() >= 5, "{calls:?}");
    let [client] = gateway.clients_with(["the-operators-token"]).await;
    client.seed("main", &["a note"]).await;
    for call in calls {
        output(
            typed(&call, home.path())
                .env("CLAW_URL", gateway.any_pod().url())
                .env("CLAW_TOKEN", "the-operators-token"),
        )
        .await;
    }
}

/// The resources among them are applied by the tests on Kubernetes.
#[tokio::test]
async fn the_config_files_load_without_a_warning() {
    let home = scratch_dir();
    let configs = Vec::from_iter(
        blocks("yaml")
            .into_iter()
            .filter(|yaml| !yaml.contains("apiVersion:") && !yaml.contains("spec:")),
    );
    assert!(configs.len() >= 8);
    for yaml in configs {
        std::fs::write(home.path().join("example.yaml"), &yaml).unwrap();
        let variables = yaml
            .split("${")
            .skip(1)
            .filter_map(|rest| rest.split_once('}'));
        let mut check = typed("check-config example.yaml", home.path());
        check.env("ANTHROPIC_API_KEY", "a-key");
        let said =
            output(check.envs(variables.map(|(name, _)| (name, format!("the-value-of-{name}")))))
                .await;
        assert!(!said.contains("warning"), "{yaml}{said}");
    }
}

#[test]
fn links_lead_somewhere() {
    let anchor = |heading: &str| {
        let words = heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for page in pages() {
        let text = read(&page);
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split_once(')'));
        for (link, _) in links.filter(|(link, _)| !link.contains("://")) {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let has_heading = || {
                read(&target)
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == fragment)
            };
            assert!(
                target.exists() && (fragment.is_empty() || has_heading()),
                "{link} in {page:?}"
            );
        }
        let name = page.strip_prefix(repository()).unwrap().to_str().unwrap();
        assert!(
            name == "README.md" || read("README.md").contains(name),
            "{name} is not listed"
        );
    }
}

#[tokio::test]
async fn every_method_event_and_metric_is_named() {
    let gateway = Deployment::shared(Shape::Cluster).await;
    let ([client], protocol, operations) = (
        gateway.clients().await,
        read("docs/protocol.md"),
        read("docs/operations.md"),
    );
    client.turn(&new_session(), "counted").await;
    let features = &client.hello()["features"];
    let names = items(&features["methods"])
        .iter()
        .chain(items(&features["events"]));
    let mut missing = Vec::from_iter(
        names
            .map(|name| name.as_str().unwrap())
            .filter(|name| !protocol.contains(&format!("`{name}"))),
    );
    let metrics = gateway.any_pod().metrics().await;
    let series = metrics
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    missing.extend(series.filter(|name| name.starts_with("claw_") && !operations.contains(name)));
    assert_eq!(missing, [""; 0]);
}
