//! A real SSH server on loopback, for the user who runs the tests.

use std::{path::Path, process::Command};

use nix::unistd::{Uid, User};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Port, Process, process::find_program, scratch_dir};

pub struct Sshd {
    _process: Process,
    port: Port,
    keys: TempDir,
}

impl Sshd {
    pub async fn running() -> Self {
        let (keys, port) = (scratch_dir(), Port::reserve());
        for name in ["host", "client"] {
            let mut keygen = Command::new(find_program("ssh-keygen", []));
            keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]);
            assert!(
                keygen
                    .arg(keys.path().join(name))
                    .status()
                    .unwrap()
                    .success()
            );
        }
        if Uid::current().is_root() && Path::new("/run").is_dir() {
            // Debian's sshd needs it, and only its service makes it.
            std::fs::create_dir_all("/run/sshd").unwrap();
        }
        let folder = keys.path().display();
        let options = [
            format!("ListenAddress={}", port.address()),
            format!("HostKey={folder}/host"),
            format!("AuthorizedKeysFile={folder}/client.pub"),
            "AuthenticationMethods=publickey".into(),
            "PidFile=none".into(),
            "StrictModes=no".into(),
        ];
        let mut sshd = Command::new(find_program("sshd", ["/usr/sbin".into()]));
        sshd.args(["-D", "-e", "-f", "/dev/null"]);
        let process = Process::spawn(sshd.args(options.map(|option| format!("-o{option}"))));
        process.prints("Server listening").await;
        Self {
            _process: process,
            port,
            keys,
        }
    }

    /// An entry for `tools.exec.hosts`, which pins the key of `owner`: `host` or `client`.
    pub fn settings(&self, owner: &str) -> Value {
        let public_key = self.keys.path().join(format!("{owner}.pub"));
        json!({
            "address": "127.0.0.1",
            "port": self.port.address().port(),
            "user": User::from_uid(Uid::current()).unwrap().unwrap().name,
            "identityFile": self.keys.path().join("client"),
            "hostKey": std::fs::read_to_string(public_key).unwrap(),
        })
    }
}
