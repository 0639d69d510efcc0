//! A network with no route out, for tests that name addresses which are not their own elsewhere.

use std::{fs, path::Path, process::Command};

use crate::{PATIENCE, Process, claw_gateway, scratch_dir};

const INSIDE: &str = "CLAW_TEST_IS_IN_NAMESPACE";

/// Runs the calling test again in a network namespace, whose only interface is a loopback with
/// `addresses`. There, `hosts` is `/etc/hosts`, and the name server is 127.0.0.1.
///
/// It gives true in that second run, which is to do the test's work. In the first it gives false,
/// once the second has passed, or once it has said that the test is skipped.
pub async fn is_in_own_network(addresses: &[&str], hosts: &str) -> bool {
    if std::env::var_os(INSIDE).is_some() {
        let routes = fs::read_to_string("/proc/net/route").unwrap();
        assert!(routes.lines().count() <= 1, "not a new namespace: {routes}");
        return true;
    }
    let folder = scratch_dir();
    let mut script = "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up".to_owned();
    for address in addresses {
        script += &format!("; ip address add {address} dev lo");
    }
    for (name, text) in [
        ("hosts", hosts),
        ("resolv.conf", "nameserver 127.0.0.1\n"),
        ("nsswitch.conf", "hosts: files dns\n"),
    ] {
        let file = folder.path().join(name);
        fs::write(&file, text).unwrap();
        script += &format!("; mount --bind '{}' /etc/{name}", file.display());
    }
    script += r#"; exec "$@""#;
    let inside = |program: &Path| {
        let mut command = Command::new("unshare");
        command.args([
            "--map-root-user",
            "--net",
            "--mount",
            "sh",
            "-ec",
            &script,
            "sh",
        ]);
        command.arg(program);
        command
    };
    if !(inside("true".as_ref()).status()).is_ok_and(|it| it.success()) {
        println!("skipped: this machine gives no network namespace with IPv4 and IPv6");
        return false;
    }
    let thread = std::thread::current();
    let mut test = inside(&std::env::current_exe().unwrap());
    test.args(["--exact", thread.name().expect("the test's name")]);
    test.env(INSIDE, "1");
    test.env(
        "CLAW_TEST_BINARY",
        claw_gateway(folder.path()).get_program(),
    );
    let test = Process::spawn(&mut test);
    test.exit_status_within(3 * PATIENCE).await;
    assert!(test.stdout().contains("ok. 1 passed"), "{}", test.stdout());
    false
}
