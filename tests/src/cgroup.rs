//! A limit on the memory of a process and its children, as a container has.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
    process::{Child, Command},
};

use crate::{process::after_exit, unique};

/// A cgroup cannot be removed until its last process has ended.
const REMOVE: &str =
    r#"n=0; while [ -d "$1" ] && ! rmdir "$1" && [ $((n += 1)) -lt 600 ]; do sleep 0.1; done"#;

/// What differs between cgroup v1 and v2.
struct Version {
    mount: &'static str,
    limit: &'static str,
    swap_limit: &'static str,
    swap_limit_includes_memory: bool,
    peak: &'static str,
}

const V1: Version = Version {
    mount: "/sys/fs/cgroup/memory",
    limit: "memory.limit_in_bytes",
    swap_limit: "memory.memsw.limit_in_bytes",
    swap_limit_includes_memory: true,
    peak: "memory.max_usage_in_bytes",
};

const V2: Version = Version {
    mount: "/sys/fs/cgroup",
    limit: "memory.max",
    swap_limit: "memory.swap.max",
    swap_limit_includes_memory: false,
    peak: "memory.peak",
};

/// A new cgroup inside this process's own. It is removed once it is dropped and empty.
pub struct Cgroup {
    folder: PathBuf,
    /// In v2, a reset holds only for the descriptor that it was written to.
    peak: Option<File>,
    janitor: Child,
}

impl Cgroup {
    /// Fails without the right to make a cgroup. In v2 it also fails unless this process's cgroup
    /// has `memory` in its `cgroup.subtree_control`, which is left as it is.
    pub fn with_memory_limit(bytes: u64) -> io::Result<Self> {
        let (version, own) = own_cgroup()?;
        let folder = own.join(unique("claw"));
        fs::create_dir(&folder).map_err(|error| at(&folder, error))?;
        let peak = folder.join(version.peak);
        let writable = File::options().read(true).write(true).open(&peak);
        let cgroup = Self {
            peak: writable.or_else(|_| File::open(&peak)).ok(),
            janitor: after_exit(REMOVE, &folder),
            folder,
        };
        cgroup.set(version.limit, bytes)?;
        // The file is missing where the kernel does not account for swap.
        if cgroup.folder.join(version.swap_limit).exists() {
            let limit = if version.swap_limit_includes_memory {
                bytes
            } else {
                0
            };
            cgroup.set(version.swap_limit, limit)?;
        }
        Ok(cgroup)
    }

    fn set(&self, name: &str, value: u64) -> io::Result<()> {
        let path = self.folder.join(name);
        let write = |mut file: File| file.write_all(value.to_string().as_bytes());
        let written = File::options().write(true).open(&path).and_then(write);
        written.map_err(|error| at(&path, error))
    }

    /// The same command, whose program is in this cgroup from its start, under the child's process
    /// id. It gets only the variables that were set on `command`.
    pub fn wrap(&self, command: &Command) -> Command {
        let mut wrapped = Command::new("/bin/sh");
        wrapped.args(["-c", r#"echo $$ > "$0" && exec "$@""#]);
        wrapped.arg(self.folder.join("cgroup.procs"));
        wrapped.arg(command.get_program()).args(command.get_args());
        let variables = command.get_envs();
        wrapped.env_clear();
        wrapped.envs(variables.filter_map(|(name, value)| Some((name, value?))));
        if let Some(folder) = command.get_current_dir() {
            wrapped.current_dir(folder);
        }
        wrapped
    }

    /// The most bytes that it has held, cached files included. v2 tells from Linux 5.19 on.
    pub fn peak_memory(&self) -> Option<u64> {
        let (mut file, mut text) = (self.peak.as_ref()?, String::new());
        file.rewind().ok()?;
        file.read_to_string(&mut text).ok()?;
        text.trim().parse().ok()
    }

    /// v2 can do this from Linux 6.12 on.
    pub fn reset_peak_memory(&self) -> io::Result<()> {
        let mut file = self.peak.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        file.write_all(b"0")
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // Otherwise the janitor goes on trying, once its stdin is dropped.
        if fs::remove_dir(&self.folder).is_ok() {
            let _ = self.janitor.wait();
        }
    }
}

fn own_cgroup() -> io::Result<(Version, PathBuf)> {
    let listing = fs::read_to_string("/proc/self/cgroup")?;
    let path_for = |controller: &str| {
        listing.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            let is_wanted = controllers.split(',').any(|it| it == controller);
            is_wanted.then_some(path)
        })
    };
    let (version, path) = match (path_for("memory"), path_for("")) {
        (Some(path), _) => (V1, path),
        (None, Some(path)) => (V2, path),
        (None, None) => return Err(io::Error::other("no memory controller is mounted")),
    };
    let folder = Path::new(version.mount).join(path);
    Ok((version, folder))
}

fn at(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
