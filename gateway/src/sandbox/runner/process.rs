//! Starts a command's supervisor, and follows it to its end.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs, io};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};
use tokio_util::sync::CancellationToken;

use super::messages::Request;
use super::paths::resolve_paths;
use crate::confine::{
    Ending, Job, KILL, Order, PROXY_ADDRESS, Report, STOP, SUPERVISE, Usage, own_program,
};

const INHERITED_VARIABLES: [&str; 3] = ["LANG", "PATH", "TZ"];
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"];
const CERTIFICATE_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "AWS_CA_BUNDLE",
];
const SYSTEM_CERTIFICATES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
];
/// The longest that a supervisor's processes may take to go, once it has died.
const AFTER_CRASH_WAIT: Duration = Duration::from_secs(2);
/// For the reader to take the rest of the output, which in a sandbox pod depends on the gateway.
const LAST_OUTPUT_WAIT: Duration = Duration::from_secs(30);

/// The places of one command.
pub struct Folders<'a> {
    pub root: &'a Path,
    pub workspace: &'a Path,
    pub temporary: &'a Path,
}

/// This blocks.
pub fn order(request: Request, folders: &Folders<'_>, max_file_bytes: u64) -> io::Result<Order> {
    let inherited = INHERITED_VARIABLES.iter();
    let inherited = inherited.filter_map(|name| Some((name.to_string(), env::var(name).ok()?)));
    let mut variables = BTreeMap::from_iter(inherited);
    let mut set = |names: &[&str], value: &str| {
        variables.extend(
            names
                .iter()
                .map(|name| (name.to_string(), value.to_owned())),
        );
    };
    set(&["HOME"], &folders.workspace.to_string_lossy());
    // Caches would otherwise go to the workspace, and fill its storage.
    set(
        &["TMPDIR", "XDG_CACHE_HOME", "npm_config_cache"],
        &folders.temporary.to_string_lossy(),
    );
    set(
        &["PYTHONDONTWRITEBYTECODE", "PIP_BREAK_SYSTEM_PACKAGES"],
        "1",
    );
    set(&["PIP_COMPILE"], "0");
    // Git gives up if `/etc/gitconfig` exists and cannot be read.
    set(&["GIT_CONFIG_NOSYSTEM"], "1");
    let network = request.network;
    set(&PROXY_VARIABLES, &format!("http://{PROXY_ADDRESS}"));
    set(&["NODE_USE_ENV_PROXY"], "1");
    // The gateway's own file may be one that the command cannot read.
    let own = env::var_os("SSL_CERT_FILE").map(PathBuf::from);
    if own.is_some() || network.authority.is_some() {
        let mut files = own
            .into_iter()
            .chain(SYSTEM_CERTIFICATES.map(PathBuf::from));
        let roots = files.find_map(|it| fs::read(it).ok()).unwrap_or_default();
        let authority = network.authority.as_deref().unwrap_or_default();
        let bundle = folders.temporary.join(".certificates.pem");
        fs::write(&bundle, [authority.as_bytes(), &roots].concat())?;
        set(&CERTIFICATE_VARIABLES, &bundle.to_string_lossy());
    }
    variables.extend(request.variables);
    let search = absolute_folders(variables.get("PATH").map_or("", String::as_str));
    variables.insert("PATH".to_owned(), search);
    let paths = resolve_paths(&request.paths, Some(folders.root));
    let job = Job {
        script: request.script,
        variables,
        working_folder: folders.workspace.to_owned(),
        temporary_folder: folders.temporary.to_owned(),
        write_paths: paths.write,
        read_paths: paths.read,
        private_paths: paths.private,
        max_file_bytes,
    };
    Ok(Order {
        job,
        proxy: network.proxy,
    })
}

/// An empty or relative entry would let a file in the workspace stand in for a program on an allowlist.
fn absolute_folders(search: &str) -> String {
    let folders = Vec::from_iter(search.split(':').filter(|it| it.starts_with('/')));
    match folders.is_empty() {
        true => DEFAULT_PATH.to_owned(),
        false => folders.join(":"),
    }
}

/// This blocks. The supervisor waits for its order, and ends if it is dropped first.
pub fn start_supervisor() -> io::Result<Child> {
    let mut command = Command::from(own_program(SUPERVISE)?);
    if cfg!(debug_assertions) {
        command.args(env::var_os("CLAW_TEST_LANDLOCK_ABI"));
    }
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
}

/// After an `Ok`, no process of the command lives. `on_usage` ends it by an error, as the ledger gives it.
pub async fn run<F: Future<Output = ()>>(
    mut child: Child,
    order: &Order,
    time_limit: Duration,
    stop: &CancellationToken,
    on_usage: impl Fn(Usage) -> Result<(), String>,
    read_output: impl FnOnce(ChildStderr) -> F,
) -> io::Result<Ending> {
    let mut orders = child.stdin.take().expect("it is piped");
    let mut reports = BufReader::new(child.stdout.take().expect("it is piped")).lines();
    let mut copying = pin!(read_output(child.stderr.take().expect("it is piped")));
    // If a write fails, the supervisor has ended, and its report says why.
    let line = serde_json::to_string(order)? + "\n";
    let _ = orders.write_all(line.as_bytes()).await;
    let mut deadline = pin!(tokio::time::sleep(time_limit));
    let (mut is_copying, mut is_stopping, mut failure) = (true, false, None);
    let ending = loop {
        tokio::select! {
            () = &mut copying, if is_copying => is_copying = false,
            () = stop.cancelled(), if !is_stopping => {
                is_stopping = true;
                let _ = orders.write_u8(STOP).await;
            }
            () = &mut deadline, if !is_stopping => {
                is_stopping = true;
                failure.get_or_insert(format!("it timed out after {time_limit:?}, and was ended"));
                let _ = orders.write_u8(STOP).await;
            }
            line = reports.next_line() => match line?.map(|it| serde_json::from_str(&it)).transpose()? {
                // The limits hold between TERM and KILL too.
                Some(Report::Uses(usage)) => if let Err(limit) = on_usage(usage) {
                    is_stopping = true;
                    failure = Some(format!("it needed more than {limit}, and was ended"));
                    let _ = orders.write_u8(KILL).await;
                },
                Some(Report::Ended(ending)) => break Some(ending),
                None => break None,
            },
        }
    };
    if is_copying {
        let wait = ending
            .as_ref()
            .map_or(AFTER_CRASH_WAIT, |_| LAST_OUTPUT_WAIT);
        let _ = tokio::time::timeout(wait, copying).await;
    }
    match ending {
        Some(ending) => Ok(failure.map_or(ending, Ending::Failed)),
        None => Err(io::Error::other(format!(
            "its supervisor ended with {}",
            child.wait().await?
        ))),
    }
}
