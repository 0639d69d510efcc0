use std::{
    ffi::OsStr,
    fs::File,
    io::Write,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    time::Duration,
};

use nix::{
    sys::{
        signal::{Signal, kill},
        wait::{WaitPidFlag, waitpid},
    },
    unistd::Pid,
};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::{PATIENCE, eventually, scratch_dir, wait::poll};

const LOG_LINES_SHOWN: usize = 40;

/// Runs `script` in a process group of its own once the child's stdin closes. The kernel closes
/// it however this process ends, so the script also runs after a SIGKILL.
pub(crate) fn after_exit(script: &str, argument: impl AsRef<OsStr>) -> Child {
    Command::new("sh")
        .args(["-c", &format!("read -r _; {script}"), "sh"])
        .arg(argument)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .expect("sh starts")
}

/// The first `name` on the PATH or in one of `folders`.
pub(crate) fn find_program(name: &str, folders: impl IntoIterator<Item = PathBuf>) -> PathBuf {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .chain(folders)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .unwrap_or_else(|| panic!("{name} is not installed; tests/run installs it"))
}

/// A child that outlives neither this value nor the test process. A failing test shows its log.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    watchdog: Child,
    output: TempDir,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_ended_by(Signal::SIGKILL, command)
    }

    /// For a program that needs `last_signal`, and not SIGKILL, to leave nothing behind.
    pub fn spawn_ended_by(last_signal: Signal, command: &mut Command) -> Self {
        let name = command.get_program().display().to_string();
        let output = scratch_dir();
        let watchdog = after_exit(r#"kill -s "${1#SIG}" 0"#, last_signal.as_str());
        let child = command
            .process_group(watchdog.id().cast_signed())
            .stdin(Stdio::piped())
            .stdout(File::create(output.path().join("stdout")).unwrap())
            .stderr(File::create(output.path().join("stderr")).unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self {
            name: format!("{name} (pid {})", child.id()),
            child: Mutex::new(child),
            watchdog,
            output,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    fn read(&self, stream: &str) -> String {
        let bytes = std::fs::read(self.output.path().join(stream)).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub fn write_stdin(&self, text: &str) {
        let mut child = self.child.lock();
        let stdin = child.stdin.as_mut().expect("stdin is open");
        stdin.write_all(text.as_bytes()).unwrap();
    }

    pub fn close_stdin(&self) {
        self.child.lock().stdin = None;
    }

    /// Waits until the process has written `text` to either stream.
    pub async fn prints(&self, text: &str) {
        eventually(&format!("{} to print {text:?}", self.name), async || {
            let running = self.is_running();
            let printed = self.stdout().contains(text) || self.stderr().contains(text);
            assert!(printed || running, "{} ended before {text:?}", self.name);
            printed
        })
        .await;
    }

    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        // The id of a child that was waited for may belong to another process by now.
        let ended = child.try_wait().unwrap();
        assert_eq!(ended, None, "{} has already ended", self.name);
        let id = Pid::from_raw(child.id().cast_signed());
        kill(id, signal).unwrap();
        if signal == Signal::SIGSTOP {
            // On a busy machine, its other threads run on until the one that got the signal has a turn.
            waitpid(id, Some(WaitPidFlag::WUNTRACED)).unwrap();
        }
    }

    pub fn is_running(&self) -> bool {
        self.child.lock().try_wait().unwrap().is_none()
    }

    pub async fn exit_status(&self) -> ExitStatus {
        self.exit_status_within(PATIENCE).await
    }

    pub async fn exit_status_within(&self, limit: Duration) -> ExitStatus {
        let exit = tokio::time::timeout(limit, poll(async || !self.is_running()));
        assert!(
            exit.await.is_ok(),
            "gave up waiting for {} to exit",
            self.name
        );
        self.child.lock().wait().unwrap()
    }

    pub async fn kill(&self) {
        self.signal(Signal::SIGKILL);
        self.exit_status().await;
    }

    /// The most bytes that the process has had resident. Only Linux tells.
    pub fn peak_memory(&self) -> Option<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).ok()?;
        let kibibytes = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
        Some(kibibytes.parse::<u64>().ok()? * 1024)
    }

    /// How many bytes the process has read from files. Only Linux tells.
    pub fn bytes_read(&self) -> Option<u64> {
        let io = std::fs::read_to_string(format!("/proc/{}/io", self.child.lock().id())).ok()?;
        io.split_once("rchar:")?
            .1
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    }

    pub fn show_log(&self) {
        for stream in ["stdout", "stderr"] {
            let text = self.read(stream);
            let skipped = text.lines().count().saturating_sub(LOG_LINES_SHOWN);
            eprintln!("--- {stream} of {}", self.name);
            for line in text.lines().skip(skipped) {
                eprintln!("{line:.400}");
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.show_log();
        }
        // Waiting closes the watchdog's stdin, which sets it off.
        let _ = self.watchdog.wait();
        let _ = self.child.get_mut().wait();
    }
}
