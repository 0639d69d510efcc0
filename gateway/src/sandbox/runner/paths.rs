//! Which paths outside its own folders are opened to a command. Everything here blocks.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use super::messages::Paths;

/// `/etc` and `/proc` also hold secrets, so only parts of them are here.
const SYSTEM_PATHS: &str = "/bin /lib /lib32 /lib64 /sbin /usr /nix/store \
    /etc/alternatives /etc/debian_version /etc/fonts /etc/group /etc/hosts /etc/ld.so.cache \
    /etc/locale.alias /etc/localtime /etc/magic /etc/matplotlibrc /etc/mime.types \
    /etc/nsswitch.conf /etc/os-release /etc/passwd /etc/perl /etc/protocols /etc/python3 \
    /etc/services /etc/terminfo /etc/timezone /etc/crypto-policies /etc/pki/ca-trust \
    /etc/pki/tls/certs /etc/pki/tls/openssl.cnf /etc/ssl/cert.pem /etc/ssl/certs \
    /etc/ssl/openssl.cnf /var/cache/fontconfig /proc/cpuinfo /proc/meminfo \
    /sys/devices/system/cpu /dev/random /dev/urandom /dev/zero";
/// As in Linux.
const MAX_LINKS: usize = 40;

/// Only `refused` has links in it.
pub struct Resolved {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub private: Vec<PathBuf>,
    /// Entries that a command could redirect, or that lead to something private.
    pub refused: Vec<PathBuf>,
}

/// `root` is the folder of the copies, if there is one yet.
pub fn resolve_paths(paths: &Paths, root: Option<&Path>) -> Resolved {
    let mut private = Vec::from_iter(root.map(Path::to_owned));
    let mut writable = private.clone();
    let named = paths.private.iter().filter(|it| !it.as_os_str().is_empty());
    for route in named.map(|it| Route::to(it)) {
        // No command may replace a link on the way, or make what is missing.
        private.extend(route.links);
        private.push(route.end);
    }
    // A nested entry is refused, and where a command has pointed it must not close other entries.
    let all = &paths.written_by_any_agent;
    let is_nested = |path: &PathBuf| all.iter().any(|it| it != path && path.starts_with(it));
    let outermost = all.iter().filter(|it| !is_nested(it));
    writable.extend(outermost.filter_map(|it| it.canonicalize().ok()));
    let is_fixed = |route: &Route| !route.folders.iter().any(|it| is_in(it, &writable));

    let mut refused = Vec::new();
    let mut admitted = |entries: &[PathBuf]| {
        let mut ends = Vec::new();
        for entry in entries {
            let route = Route::to(entry);
            if !is_fixed(&route) || is_in(&route.end, &private) {
                refused.push(entry.clone());
            } else if route.exists {
                ends.push(route.end);
            }
        }
        ends
    };
    let (mut read, write) = (admitted(&paths.read), admitted(&paths.write));
    let system = SYSTEM_PATHS.split(' ').map(|it| Route::to(Path::new(it)));
    let system = system.filter(|it| it.exists && is_fixed(it));
    read.extend(system.map(|it| it.end));
    Resolved {
        read,
        write,
        private,
        refused,
    }
}

fn is_in(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|it| path.starts_with(it))
}

/// The resolution of a path, with the steps that `canonicalize` does not tell.
#[derive(Default)]
struct Route {
    /// Each folder in which a name was looked up.
    folders: Vec<PathBuf>,
    links: Vec<PathBuf>,
    /// Where the path leads, or else the first place that is missing.
    end: PathBuf,
    exists: bool,
}

impl Route {
    fn to(path: &Path) -> Self {
        let mut route = Self::default();
        route.exists = route.follow(&std::path::absolute(path).unwrap_or_else(|_| path.to_owned()));
        route
    }

    fn follow(&mut self, path: &Path) -> bool {
        path.components().all(|part| match part {
            Component::Normal(_) | Component::ParentDir => self.step(part),
            Component::CurDir => true,
            Component::RootDir | Component::Prefix(_) => {
                self.end.push(part);
                true
            }
        })
    }

    fn step(&mut self, part: Component<'_>) -> bool {
        self.folders.push(self.end.clone());
        if part == Component::ParentDir {
            self.end.pop();
            return true;
        }
        self.end.push(part);
        match self.end.read_link() {
            Ok(_) if self.links.len() == MAX_LINKS => false,
            Ok(target) => {
                self.links.push(self.end.clone());
                self.end.pop();
                self.follow(&target)
            }
            // This is the error for anything that exists and is no link.
            Err(error) => error.kind() == ErrorKind::InvalidInput,
        }
    }
}
