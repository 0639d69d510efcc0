//! What a command cannot reach, and what it can still do, with each version of Landlock.

use std::io::ErrorKind;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::*;

const NOBODY: u32 = 65_534;

#[tokio::test]
async fn nothing_outside_is_reached_with_any_version_of_landlock() {
    for abi in ["1", "2", "3", "4", "6"] {
        let plan = plan(Shape::Single).variable("CLAW_TEST_LANDLOCK_ABI", abi);
        let gateway = plan.config(config()).start().await;
        check(&gateway, gateway.any_pod(), None).await;
    }
}

#[tokio::test]
async fn nothing_outside_is_reached_when_the_gateway_is_not_root() {
    if !nix::unistd::geteuid().is_root() {
        return println!("skipped: the other tests already run as a user who is not root");
    }
    let gateway = plan(Shape::Single).config(config()).prepare().await;
    let serve = gateway.serve("user");
    let home = serve.get_current_dir().unwrap();
    // The build folder may be closed to that user.
    let program = home.join("claw-gateway");
    if fs::hard_link(serve.get_program(), &program).is_err() {
        fs::copy(serve.get_program(), &program).unwrap();
    }
    for path in [home, &home.join("config.json")] {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    let mut command = Command::new(program);
    let variables = serve
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    command
        .arg("serve")
        .env_clear()
        .envs(variables)
        .current_dir(home);
    let pod = Pod::spawn("user", command.uid(NOBODY).gid(NOBODY));
    pod.ready().await;
    check(&gateway, &pod, Some(NOBODY)).await;
}

async fn check(gateway: &Deployment, pod: &Pod, user: Option<u32>) {
    let (ann, bob) = (pod.connect_with("ann").await, pod.connect_with("bob").await);
    let bobs = run(&bob, "echo private >secret; pwd").await.unwrap();
    let serve = gateway.serve("unused");
    let home = serve.get_current_dir().unwrap();
    let folder = scratch_dir();
    let place = |name: &str| folder.path().join(name);
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    fs::write(place("file"), "kept").unwrap();
    chown(place("file"), user, user).unwrap();
    let before = place("file").metadata().unwrap();

    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let name = unique("socket");
    let abstract_address = SocketAddr::from_abstract_name(&name).unwrap();
    let unix = [
        UnixListener::bind(place("stream")),
        UnixListener::bind_addr(&abstract_address),
    ];
    let datagrams = UnixDatagram::bind(place("datagrams")).unwrap();
    let mut sleep = Command::new("sleep");
    if let Some(user) = user {
        sleep.uid(user);
    }
    let neighbour = Process::spawn(sleep.arg("600"));
    let targets = json!({
        "home": home, "bobs": bobs.trim(), "folder": folder.path(), "gateway": pod.id(),
        "neighbour": neighbour.id(), "abstract": name,
        "tcp": tcp.local_addr().unwrap().port(), "udp": udp.local_addr().unwrap().port(),
    });
    set(&ann, "refused.py", include_str!("refused.py")).await;
    let report = run(&ann, &format!("python3 refused.py '{targets}'")).await;
    assert_eq!(report.unwrap().trim(), "all were refused");

    let after = place("file").metadata().unwrap();
    assert_eq!(
        (after.ctime(), after.ctime_nsec()),
        (before.ctime(), before.ctime_nsec())
    );
    assert!(neighbour.is_running());
    tcp.set_nonblocking(true).unwrap();
    udp.set_nonblocking(true).unwrap();
    datagrams.set_nonblocking(true).unwrap();
    let mut arrivals = vec![tcp.accept().map(drop), udp.recv(&mut [0]).map(drop)];
    arrivals.push(datagrams.recv(&mut [0]).map(drop));
    for listener in unix.map(Result::unwrap) {
        listener.set_nonblocking(true).unwrap();
        arrivals.push(listener.accept().map(drop));
    }
    for arrival in arrivals {
        assert_eq!(arrival.unwrap_err().kind(), ErrorKind::WouldBlock);
    }

    let usual = r#"set -e; cd "$TMPDIR"; mkdir a b; echo 'echo ran' >a/x; chmod +x a/x; a/x >/dev/stdout
        touch -d 2020-01-02 a/x; tar cf t.tar a; tar xf t.tar -C b; mv b/a/x y; date -r y +%F; ./y
        sleep 600 & kill -STOP $!; kill -CONT $!; kill $!; wait $! 2>/dev/null || echo "status $?"
        for i in $(seq 50); do sleep 600 & kill -STOP $!; kill -CONT $!; kill $!; wait $! 2>/dev/null || :; done
        timeout 0.1 sleep 600 || echo "status $?"
        python3 -c 'import asyncio; asyncio.run(asyncio.to_thread(print, "thread"))'
        mkdir -m 0 ~/closed"#;
    let output = run(&ann, usual).await.unwrap();
    assert_eq!(
        output.trim(),
        "ran\n2020-01-02\nran\nstatus 143\nstatus 124\nthread"
    );
}

#[tokio::test]
async fn without_landlock_nothing_runs_and_the_model_is_told_why() {
    let plan = plan(Shape::Single).variable("CLAW_TEST_LANDLOCK_ABI", "0");
    let gateway = plan.config(config()).start().await;
    let ([ann], folder) = (gateway.clients_with(["ann"]).await, open_dir());
    let refused = run(&ann, &format!("touch {}/ran", folder.path().display())).await;
    assert_fails(&refused, "not run, because the sandbox needs Landlock");
    assert!(!folder.path().join("ran").exists());
}

#[tokio::test]
async fn only_the_tenant_default_gets_the_hosts_shell_and_only_with_mode_off() {
    let (folder, mut config) = (scratch_dir(), config());
    fs::write(folder.path().join("file"), "outside").unwrap();
    config["agents"]["entries"] = json!({"main": {}, "host": {"sandbox": {"mode": "off"}}});
    let (gateway, ann) = start(config).await;
    let [owner] = gateway.clients().await;
    let read = format!("cat {}/file", folder.path().display());
    for (client, agent, may) in [
        (&owner, "host", true),
        (&owner, "main", false),
        (&ann, "host", false),
    ] {
        let [result] = results(client, &format!("agent:{agent}:a"), [exec(&read)]).await;
        match may {
            true => assert_eq!(result.unwrap(), "outside"),
            false => assert_fails(&result, "Permission denied"),
        }
    }
    let work = Stubborn::new();
    let turn = start_calls(&owner, "agent:host:b", &[exec(&work.command())]).await;
    work.started().await;
    owner.abort(&turn).await;
    work.ended().await;
}

#[tokio::test]
async fn a_read_path_does_not_open_the_gateways_own_files_below_it() {
    let (folder, mut config) = (scratch_dir(), config());
    let place = |name: &str| folder.path().join(name);
    fs::create_dir(place("agent")).unwrap();
    fs::write(place("agent/private.md"), "private").unwrap();
    fs::write(place("tool"), "open").unwrap();
    config["agents"]["defaults"]["workspace"] = json!(place("agent"));
    config["agents"]["defaults"]["sandbox"]["readPaths"] = json!([folder.path()]);
    let plan = plan(Shape::Single).variable("CLAW_DATA_DIR", place("data").to_str().unwrap());
    let gateway = plan.config(config).start().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let inside =
        async |command| run(&ann, &format!("cd {}; {command}", folder.path().display())).await;
    assert_eq!(inside("cat tool").await.unwrap(), "open");
    for command in [
        "cat agent/private.md",
        "cat data/gateway.sqlite",
        "echo x >tool",
    ] {
        assert_fails(&inside(command).await, "Permission denied");
    }
    let empty = "python3 -c 'import os; os.open(\"tool\", os.O_RDONLY | os.O_TRUNC)'";
    assert_fails(&inside(empty).await, "not permitted");
}

#[tokio::test]
async fn a_process_in_a_new_session_outlives_no_ending() {
    let (gateway, ann) = start(config()).await;
    let pod = gateway.any_pod();
    for ending in ["exit", "abort", "supervisor dies", "gateway dies"] {
        let (work, folder) = (Stubborn::new(), open_dir());
        let (script, go) = (folder.path().join("script"), folder.path().join("go"));
        fs::write(&script, work.command()).unwrap();
        let (script, flag) = (script.display(), go.display());
        let command = format!(
            "echo $PPID >{flag}.supervisor; (setsid sh {script} >/dev/null 2>&1 &); until [ -e {flag} ]; do sleep 0.05; done"
        );
        let turn = start_calls(&ann, &new_session(), &[exec(&command)]).await;
        work.started().await;
        match ending {
            "exit" => fs::write(go, "").unwrap(),
            "abort" => drop(ann.abort(&turn).await),
            "supervisor dies" => {
                let id = fs::read_to_string(go.with_extension("supervisor")).unwrap();
                let id = id.trim().parse().unwrap();
                nix::sys::signal::kill(nix::unistd::Pid::from_raw(id), Signal::SIGKILL).unwrap();
                ann.ends(&turn, "final", "done").await;
            }
            _ => pod.kill().await,
        }
        work.ended().await;
    }
}

#[tokio::test]
async fn a_descriptor_that_the_gateway_inherited_does_not_reach_a_command() {
    let gateway = plan(Shape::Single).config(config()).prepare().await;
    let (serve, mut command) = (gateway.serve("inherits"), Command::new("/bin/sh"));
    command
        .args(["-c", r#"exec "$0" serve 7<config.json"#])
        .arg(serve.get_program());
    let variables = serve
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    command
        .env_clear()
        .envs(variables)
        .current_dir(serve.get_current_dir().unwrap());
    let pod = Pod::spawn("inherits", &mut command);
    pod.ready().await;
    assert_fails(
        &run(&pod.connect_with("ann").await, "cat <&7").await,
        "Bad file descriptor",
    );
}

#[tokio::test]
async fn an_entry_that_a_command_can_redirect_or_that_is_private_opens_nothing() {
    let (folder, mut config) = (scratch_dir(), config());
    let place = |name: &str| folder.path().join(name);
    for name in [
        "shared/venv",
        "shared/out",
        "shared/hop",
        "closed",
        "agent/inner",
        "tools",
    ] {
        fs::create_dir_all(place(name)).unwrap();
        fs::write(place(name).join("file"), "text").unwrap();
    }
    symlink("shared/hop", place("indirect")).unwrap();
    symlink("tools", place("fixed")).unwrap();
    let read = [
        "shared/venv",
        "indirect",
        "agent/inner",
        "data/gateway.sqlite",
        "fixed",
    ];
    config["agents"]["defaults"]["workspace"] = json!(place("agent"));
    config["agents"]["defaults"]["sandbox"] = json!({"readPaths": read.map(place)});
    config["agents"]["entries"] = json!({
        "main": {"sandbox": {"writePaths": [place("shared")]}},
        "other": {"sandbox": {"writePaths": [place("shared/out"), place("agent/inner")]}},
    });
    let plan = plan(Shape::Single).variable("CLAW_DATA_DIR", place("data").to_str().unwrap());
    let gateway = plan.config(config).start().await;
    let [ann] = gateway.clients_with(["ann"]).await;
    let inside = async |agent: &str, command: &str| {
        let command = format!("cd {}; {command}", folder.path().display());
        let [result] = results(&ann, &unique(&format!("agent:{agent}:a")), [exec(&command)]).await;
        result
    };
    let redirect =
        "cd shared && rm -r venv out hop && for it in venv out hop; do ln -s ../closed $it; done";
    inside("main", redirect).await.unwrap();
    for agent in ["main", "other"] {
        assert_eq!(inside(agent, "cat fixed/file").await.unwrap(), "text");
        for command in [
            "cat closed/file",
            "echo x >closed/new",
            "cat agent/inner/file",
            "echo x >agent/inner/new",
            "head -c 6 data/gateway.sqlite",
        ] {
            assert_fails(&inside(agent, command).await, "Permission denied");
        }
    }
}

#[tokio::test]
async fn a_file_in_the_workspace_does_not_stand_in_for_a_program() {
    for (search, left) in [
        (":.:bin:/usr/bin:/bin:", "/usr/bin:/bin"),
        (".", "/usr/local/bin:/usr/bin:/bin"),
    ] {
        let mut config = config();
        config["tools"]["exec"]["env"]["PATH"] = search.into();
        let (_gateway, ann) = start(config).await;
        for path in ["printenv", "bin/printenv"] {
            set(&ann, path, "#!/bin/sh\necho replaced").await;
        }
        assert_eq!(run(&ann, "printenv PATH").await.unwrap().trim(), left);
    }
}

#[tokio::test]
async fn multiprocessing_works_and_shares_no_memory_with_another_program() {
    let (_gateway, ann) = start(config()).await;
    let theirs = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    let (name, ours) = (theirs.path().file_name().unwrap(), unique("claw"));
    let program = format!(
        "import multiprocessing as mp, os, tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.shared_memory import SharedMemory
def count(it): it.value += 1
if __name__ == '__main__':
  for method in 'fork', 'spawn':
    context = mp.get_context(method)
    with context.Pool(2) as pool: print(pool.map(abs, [-1, -2]))
    with ProcessPoolExecutor(2, context) as pool: print(sum(pool.map(abs, [-1, -2])))
    value = context.Value('i', 6)
    child = context.Process(target=count, args=[value]); child.start(); child.join()
    print(value.value)
  memory = SharedMemory({ours:?}, create=True, size=8)
  print(os.path.exists('/dev/shm/' + memory.name), memory.name in os.listdir(tempfile.gettempdir()))
  memory.unlink()
  for path in '/dev/shm/' + {name:?}, '/dev/shm/' + '../' * 20 + 'dev/shm/' + {name:?}:
    for use in os.unlink, lambda it: os.open(it, os.O_RDWR | os.O_NOFOLLOW):
      try: use(path)
      except OSError as error: print(error.errno)"
    );
    set(&ann, "work.py", &program).await;
    let told = run(&ann, "python3 work.py").await.unwrap();
    assert_eq!(
        told.trim(),
        "[1, 2]\n3\n7\n[1, 2]\n3\n7\nFalse True\n2\n2\n13\n13"
    );
    assert!(theirs.path().exists());
}
