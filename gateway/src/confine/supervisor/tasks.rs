//! The processes and threads of one command, and how they are ended.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid};
use parking_lot::Mutex;

const MAX_TASKS: usize = 256;
/// The time between TERM and KILL.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct Tasks(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The supervisor has not yet waited for these, so no other process can have such an id.
    live: HashSet<Pid>,
    /// Each keeps its id until its parent waits for it, so they count against the limit.
    ended: Vec<Pid>,
    is_stopping: bool,
    is_killing: bool,
    failure: Option<String>,
}

impl Tasks {
    /// To be called whenever a task stops, which a new one does before it runs.
    pub fn note(&self, id: Pid) {
        let mut state = self.0.lock();
        if !state.live.insert(id) {
            return;
        }
        if state.is_killing {
            let _ = kill(id, Signal::SIGKILL);
            return;
        }
        if state.count() > MAX_TASKS {
            let is_zombie = |it: Status| it.field("State").is_some_and(|it| it.starts_with('Z'));
            state
                .ended
                .retain(|&id| Status::of(id).is_some_and(is_zombie));
        }
        if state.count() > MAX_TASKS {
            drop(state);
            self.fail(format!(
                "it had more than {MAX_TASKS} processes and threads, and was ended"
            ));
        }
    }

    pub fn note_end(&self, id: Pid) {
        let mut state = self.0.lock();
        if state.live.remove(&id) {
            state.ended.push(id);
        }
    }

    pub fn live(&self) -> Vec<Pid> {
        self.0.lock().live.iter().copied().collect()
    }

    /// Whether `target`, as `kill` takes it, names only tasks of this command.
    pub fn has(&self, target: i32) -> bool {
        let id = Pid::from_raw(target.wrapping_abs());
        match target {
            -1 | i32::MIN => false,
            // No group has both a task of the command and another process.
            ..0 => self
                .live()
                .into_iter()
                .any(|it| getpgid(Some(it)) == Ok(id)),
            // A new task may not have stopped yet.
            _ => self.0.lock().live.contains(&id) || is_traced_here(id),
        }
    }

    /// Sends TERM now, and KILL a little later.
    pub fn stop(&self) {
        let mut state = self.0.lock();
        if std::mem::replace(&mut state.is_stopping, true) {
            return;
        }
        // A signal to any thread goes to its process, which should get only one.
        let processes = state
            .live
            .iter()
            .filter_map(|&id| Status::of(id)?.number("Tgid"));
        for process in HashSet::<u64>::from_iter(processes) {
            let _ = kill(Pid::from_raw(process as i32), Signal::SIGTERM);
        }
        let tasks = self.clone();
        std::thread::spawn(move || {
            std::thread::sleep(GRACE);
            tasks.kill();
        });
    }

    pub fn fail(&self, why: String) {
        self.0.lock().failure.get_or_insert(why);
        self.kill();
    }

    pub fn failure(&self) -> Option<String> {
        self.0.lock().failure.take()
    }

    pub fn kill(&self) {
        let mut state = self.0.lock();
        state.is_killing = true;
        for &id in &state.live {
            let _ = kill(id, Signal::SIGKILL);
        }
    }
}

impl State {
    fn count(&self) -> usize {
        self.live.len() + self.ended.len()
    }
}

fn is_traced_here(id: Pid) -> bool {
    Status::of(id).and_then(|it| it.number("TracerPid")) == Some(std::process::id().into())
}

/// What `/proc` says about a task.
pub struct Status(String);

impl Status {
    pub fn of(id: Pid) -> Option<Self> {
        // The task chooses its name, which need not be UTF-8.
        let bytes = std::fs::read(format!("/proc/{id}/status")).ok()?;
        Some(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn field(&self, name: &str) -> Option<&str> {
        let mut lines = self.0.lines();
        lines.find_map(|line| {
            line.strip_prefix(name)?
                .strip_prefix(':')?
                .split_whitespace()
                .next()
        })
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.field(name)?.parse().ok()
    }
}
