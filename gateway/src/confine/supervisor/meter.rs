//! Measures a command's memory and disk while it runs, and reports each change.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::fs::FileType;

use super::tasks::{Status, Tasks};
use crate::confine::job::{Report, Usage};
use crate::confine::tree;

const PAUSE_WHILE_GROWING: Duration = Duration::from_millis(5);
const MEMORY_PAUSE: Duration = Duration::from_millis(40);
const DISK_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_MEMORY_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_DISK_PAUSE: Duration = Duration::from_secs(2);
/// Between those, a pause is this many times as long as the measuring before it.
const PAUSE_FACTOR: u32 = 5;
/// What the kernel cannot take back from a process.
const MEMORY_FIELDS: [&str; 4] = ["RssAnon", "RssShmem", "VmSwap", "VmPTE"];
/// What the kernel may hold for one socket.
const SOCKET_BYTES: u64 = 256 * 1024;
/// Commands leave this much of a file system free, or a twentieth of a small one.
const SPARE_DISK_BYTES: u64 = 1 << 30;
/// On a disk that is nearly full already, a command may still write this much.
const MIN_DISK_BYTES: u64 = 16 << 20;

#[derive(Default)]
struct Measured {
    process_bytes: u64,
    sockets: u64,
    disk_bytes: u64,
    tasks: u64,
    reported: Usage,
}

pub fn report(report: &Report) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(report)?)
}

/// Its threads end with the process.
pub fn start(tasks: &Tasks, folders: Vec<PathBuf>) -> io::Result<()> {
    let measured = Arc::<Mutex<Measured>>::default();
    let (for_disk, for_memory) = ((tasks.clone(), measured.clone()), (tasks.clone(), measured));
    thread::Builder::new().spawn(move || watch_memory(&for_memory.0, &for_memory.1))?;
    thread::Builder::new().spawn(move || {
        let (tasks, measured) = for_disk;
        let Err(error) = watch_disk(&tasks, &measured, &folders);
        tasks.fail(format!("it was ended, because {error}"));
    })?;
    Ok(())
}

fn update(measured: &Mutex<Measured>, change: impl FnOnce(&mut Measured)) {
    let mut measured = measured.lock();
    change(&mut measured);
    let usage = Usage {
        memory_bytes: measured.process_bytes + measured.sockets * SOCKET_BYTES,
        disk_bytes: measured.disk_bytes,
        tasks: measured.tasks,
    };
    if std::mem::replace(&mut measured.reported, usage) != usage {
        // If nobody reads it, standard input has closed too, and that stops the command.
        let _ = report(&Report::Uses(usage));
    }
}

fn watch_memory(tasks: &Tasks, measured: &Mutex<Measured>) {
    let (mut last, mut pause) = (0, PAUSE_WHILE_GROWING);
    loop {
        sleep(pause);
        let (started, live) = (Instant::now(), tasks.live());
        let mut processes = HashMap::<_, u64>::new();
        // A process's first thread shows no memory once it has ended, so every thread is asked.
        for status in live.iter().filter_map(|&id| Status::of(id)) {
            let kibibytes: u64 = MEMORY_FIELDS
                .iter()
                .filter_map(|it| status.number(it))
                .sum();
            let bytes = processes.entry(status.number("Tgid")).or_default();
            *bytes = (kibibytes << 10).max(*bytes);
        }
        let bytes = processes.values().sum::<u64>();
        // Between fork and exec, a child shows its parent's memory too. So a rise counts once it is seen twice.
        update(measured, |it| {
            (it.process_bytes, it.tasks) = (bytes.min(last), live.len() as u64)
        });
        pause = match bytes > last {
            true => PAUSE_WHILE_GROWING,
            false => MEMORY_PAUSE
                .max(PAUSE_FACTOR * started.elapsed())
                .min(LONGEST_MEMORY_PAUSE),
        };
        last = bytes;
    }
}

fn watch_disk(
    tasks: &Tasks,
    measured: &Mutex<Measured>,
    folders: &[PathBuf],
) -> io::Result<Infallible> {
    // A deleted file that is only mapped cannot be found, so the free space is watched too.
    let (free_at_start, size) = free_and_size(&folders[0])?;
    let min_free = SPARE_DISK_BYTES
        .min(size / 20)
        .min(free_at_start.saturating_sub(MIN_DISK_BYTES));
    let mut pause = DISK_PAUSE;
    loop {
        sleep(pause);
        if free_and_size(&folders[0])?.0 < min_free {
            return Err(io::Error::other("the gateway's disk is nearly full"));
        }
        let (started, (mut bytes, sockets)) = (Instant::now(), deleted_bytes_and_sockets(tasks));
        for folder in folders {
            tree::walk(folder, &mut |_, stat| {
                bytes = bytes.saturating_add(tree::disk_bytes(stat));
                Ok(())
            })?;
        }
        update(measured, |it| {
            (it.disk_bytes, it.sockets) = (bytes, sockets)
        });
        pause = (PAUSE_FACTOR * started.elapsed()).clamp(DISK_PAUSE, LONGEST_DISK_PAUSE);
    }
}

fn free_and_size(folder: &Path) -> io::Result<(u64, u64)> {
    let it = rustix::fs::statvfs(folder)?;
    Ok((it.f_bavail * it.f_frsize, it.f_blocks * it.f_frsize))
}

/// What the command has open.
fn deleted_bytes_and_sockets(tasks: &Tasks) -> (u64, u64) {
    let (mut files, mut sockets) = (HashMap::new(), HashSet::new());
    for id in tasks.live() {
        let descriptors = std::fs::read_dir(format!("/proc/{id}/fd"))
            .into_iter()
            .flatten()
            .flatten();
        for stat in descriptors.flat_map(|it| rustix::fs::stat(it.path())) {
            match tree::kind(&stat) {
                FileType::RegularFile if stat.st_nlink == 0 => {
                    files.insert((stat.st_dev, stat.st_ino), tree::disk_bytes(&stat));
                }
                FileType::Socket => {
                    sockets.insert(stat.st_ino);
                }
                _ => {}
            }
        }
    }
    // Every process has the two on which it receives its connections.
    (
        files.into_values().fold(0, u64::saturating_add),
        sockets.len().saturating_sub(2) as u64,
    )
}
