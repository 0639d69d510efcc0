//! A command on another host, through OpenSSH's client.

use std::collections::BTreeMap;
use std::process::Stdio;

use claw_config::SshHost;
use tokio::process::Command;

use crate::tools::group::{BE_DEAF, WATCH, clean_command};

/// Nothing is asked, and nothing of the local user's SSH set-up counts.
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

/// Where the system allows it, keeps a reader on the output, which spares a command SIGPIPE while it
/// cleans up.
const HOLD_OUTPUT: &str = "command exec 2>/dev/null 4</proc/self/fd/1";

/// The remote command lasts only as long as this one's input and connection do.
pub fn command(host: &SshHost, script: &str) -> Command {
    let key = host.pinned_key().unwrap_or_default();
    let mut command = clean_command("ssh", &BTreeMap::new());
    command
        .args(["-T", "-F", "/dev/null"])
        .args(OPTIONS.map(|option| format!("-o{option}")))
        // In place of a file, since a pod may have nowhere to write one.
        .arg(format!("-oKnownHostsCommand=/bin/echo pinned {key}"))
        .arg("-i")
        .arg(&host.identity_file)
        .args(host.port.map(|port| format!("-p{port}")))
        .args(["-l", &host.user, "--", &host.address])
        .arg(watched(script))
        .stdin(Stdio::piped());
    command
}

/// A command line for the remote login shell. sshd makes that shell the leader of a new process
/// group. Where it is not, ending its group would hit others, so nothing is run.
fn watched(script: &str) -> String {
    let steps = [
        r#"kill -0 -$$ || { echo "the login shell leads no process group" >&2; exit 125; }"#,
        "exec 3<&0 </dev/null 2>&1",
        // Forked twice, so that the command has no child that it does not know of.
        &format!("({BE_DEAF}; {HOLD_OUTPUT}; {{ {WATCH}; }} <&3 >/dev/null 2>&1 &)"),
        r#"exec sh -c -- "$1" 3<&-"#,
    ];
    format!(
        "exec sh -c {} sh {}",
        quote(&steps.join("; ")),
        quote(script)
    )
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
