//! Memory, processes and disk. Each load is bounded, so that a missing limit fails only its test.

use super::*;

#[tokio::test]
async fn a_command_past_a_limit_is_ended_and_told_which() {
    let mut config = config();
    config["gateway"]["limits"] =
        json!({"commandMemoryBytes": 64 * MIB, "commandDiskBytes": 16 * MIB});
    let (_gateway, ann) = start(config).await;
    let hold = |mebibytes| {
        format!(r#"python3 -c 'import time; a = b"x" * ({mebibytes} << 20); time.sleep(50)'"#)
    };
    let unlinked = "import tempfile, time\nfiles = [tempfile.TemporaryFile() for _ in range(4)]\n\
        for file in files: file.write(bytes(4 << 20))\ntime.sleep(50)";
    let zombies = "import os, time\nfor _ in range(300):\n  os.posix_spawn('/bin/true', ['true'], {})\ntime.sleep(50)";
    for (command, cause) in [
        (hold(100), "the 48 MiB of memory"),
        (
            format!("for i in 1 2 3 4; do {} & done; wait", hold(20)),
            "the 48 MiB of memory",
        ),
        (
            "for i in $(seq 300); do sleep 50 & done; wait".to_owned(),
            "more than 256 processes",
        ),
        (
            python(
                "import socket, time\na = [socket.socketpair() for _ in range(200)]\ntime.sleep(50)",
            ),
            "the 48 MiB of memory",
        ),
        (python(zombies), "more than 256 processes"),
        (
            "for i in 1 2 3; do head -c 4M /dev/zero >$TMPDIR/$i; done; sleep 50".to_owned(),
            "the 8 MiB of disk",
        ),
        (python(unlinked), "the 8 MiB of disk"),
        (
            "head -c 9M /dev/zero >$TMPDIR/large".to_owned(),
            "The command failed",
        ),
        (
            "mkdir -p $(seq -s/ 200); sleep 50".to_owned(),
            "more than 100 deep",
        ),
    ] {
        assert_fails(&run(&ann, &command).await, cause);
    }
    let many = "for i in $(seq 400); do /bin/true; done; ls; echo served";
    assert_eq!(run(&ann, many).await.unwrap().trim(), "served");
}

#[tokio::test]
async fn a_tenants_commands_share_one_limit_which_spares_the_others() {
    let mut config = config();
    config["gateway"]["limits"] = json!({"commandMemoryBytes": 160 * MIB});
    let (gateway, ann) = start(config).await;
    let ([bob], folder) = (gateway.clients_with(["bob"]).await, open_dir());
    let hold = |mebibytes: u32, then: &str| {
        python(&format!(
            "import time\na = b'x' * ({mebibytes} << 20)\n{then}"
        ))
    };
    let flag = folder.path().join("held");
    let first = hold(
        70,
        &format!("time.sleep(1); open({flag:?}, 'w'); time.sleep(600)"),
    );
    let _turn = start_calls(&ann, "main", &[exec(&first)]).await;
    eventually("the memory to be held", async || flag.exists()).await;
    let second = run(&ann, &hold(60, "time.sleep(50)")).await;
    assert_fails(&second, "the 120 MiB of memory that this user's commands");
    run(&bob, &hold(60, "time.sleep(0.3)")).await.unwrap();
}

#[tokio::test]
async fn the_oldest_copy_makes_room_and_its_files_come_back() {
    let mut config = config();
    config["gateway"]["limits"] = json!({"commandDiskBytes": 2 * MIB});
    let (gateway, ann) = start(config).await;
    let ([bob], [owner]) = (gateway.clients_with(["bob"]).await, gateway.clients().await);
    let mut copies = Vec::new();
    for client in [&ann, &bob, &owner] {
        let copy = run(client, "head -c 800K /dev/zero >data; pwd")
            .await
            .unwrap();
        copies.push(std::path::PathBuf::from(copy.trim()));
    }
    eventually("the first copy to go", async || !copies[0].exists()).await;
    assert!(copies[1].exists() && copies[2].exists());
    assert_eq!(run(&ann, "wc -c <data").await.unwrap().trim(), "819200");
}
