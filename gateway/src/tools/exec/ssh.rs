//! A command on another host, through OpenSSH's client.

use std::collections::BTreeMap;
use std::process::Stdio;

use claw_config::SshHost;
use tokio::process::Command;

use crate::confine::quote;
use crate::tools::group::{IGNORE_SIGNALS, KILL_GROUP_AT_EOF, clean_command};

/// SSH never prompts, and ignores the local user's keys, agent and known hosts.
const OPTIONS: [&str; 11] = [
    "BatchMode=yes",
    "ConnectTimeout=15",
    "GlobalKnownHostsFile=/dev/null",
    "HostKeyAlias=pinned",
    "IdentitiesOnly=yes",
    "IdentityAgent=none",
    "LogLevel=ERROR",
    "PreferredAuthentications=publickey",
    "ServerAliveInterval=15",
    "StrictHostKeyChecking=yes",
    "UserKnownHostsFile=/dev/null",
];

/// Keeps a reader on the output where the system allows it, so that a command which writes while it
/// cleans up is not killed by SIGPIPE.
const HOLD_OUTPUT: &str = "command exec 2>/dev/null 4</proc/self/fd/1";

/// The remote command is killed when this command's stdin or connection closes.
pub fn command(host: &SshHost, script: &str) -> Command {
    let key = host.pinned_key().unwrap_or_default();
    let mut command = clean_command("ssh", &BTreeMap::new());
    command
        .args(["-T", "-F", "/dev/null"])
        .args(OPTIONS.map(|option| format!("-o{option}")))
        // A command replaces the known hosts file, because a pod may have nowhere to write one.
        .arg(format!("-oKnownHostsCommand=/bin/echo pinned {key}"))
        .arg("-i")
        .arg(&host.identity_file)
        .args(host.port.map(|port| format!("-p{port}")))
        .args(["-l", &host.user, "--", &host.address])
        .arg(with_watcher(script))
        .stdin(Stdio::piped());
    command
}

/// Wraps `script` so that its process group is killed when stdin closes. sshd makes the login shell
/// the leader of a new group. If it is not, nothing is run, because the kill would hit other
/// processes.
fn with_watcher(script: &str) -> String {
    let steps = [
        r#"kill -0 -$$ || { echo "the login shell leads no process group" >&2; exit 125; }"#,
        "exec 3<&0 </dev/null 2>&1",
        // The watcher is forked twice, so that it does not become a child of the command.
        &format!(
            "({IGNORE_SIGNALS}; {HOLD_OUTPUT}; {{ {KILL_GROUP_AT_EOF}; }} <&3 >/dev/null 2>&1 &)"
        ),
        r#"exec sh -c -- "$1" 3<&-"#,
    ];
    format!(
        "exec sh -c {} sh {}",
        quote(&steps.join("; ")),
        quote(script)
    )
}
