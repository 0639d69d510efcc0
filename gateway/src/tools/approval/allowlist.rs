//! Whether an allowlist admits every program that a command runs.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use claw_config::{AllowlistEntry, Secret};
use cpu_time::ThreadTime;

use super::shell::{self, Invocation};
use crate::shares::{Reserved, compute};

/// A command that is not matched by then is a miss.
const MAX_PROCESSOR_TIME: Duration = Duration::from_secs(2);

/// The shell runs these itself, whatever is in `PATH`, and each can run other commands or change what a name means.
const BUILT_IN: &str = ". alias builtin cd command coproc declare enable eval exec export getopts hash let local mapfile \
    read readarray readonly set shopt source time trap typeset unset wait";

/// `env` has the variables of local commands. A name is looked up only for those.
pub async fn admits(
    entries: Vec<AllowlistEntry>,
    command: &str,
    is_local: bool,
    env: &BTreeMap<String, Secret>,
    room: impl Future<Output = Reserved>,
) -> bool {
    if entries.is_empty() {
        return false;
    }
    let configured = env.get("PATH").map(|it| OsString::from(it.expose()));
    let search = configured
        .or_else(|| std::env::var_os("PATH"))
        .filter(|_| is_local);
    let command = command.to_owned();
    let matching = compute(room.await, move || {
        let started = ThreadTime::now();
        let Some(calls) = shell::invocations(&command) else {
            return false;
        };
        let mut unmatched = Vec::from_iter(
            calls
                .iter()
                .map(|call| (call, paths_of(&call.program, search.as_ref()))),
        );
        for entry in &entries {
            if unmatched.is_empty() || started.elapsed() > MAX_PROCESSOR_TIME {
                break;
            }
            remove_matches(entry, &mut unmatched);
        }
        unmatched.is_empty()
    });
    matching.await.unwrap_or(false)
}

/// The absolute paths of a program. A relative path has none, because a command can write there.
fn paths_of(program: &str, search: Option<&OsString>) -> Vec<PathBuf> {
    if let Some(rest) = program.strip_prefix('/') {
        let is_plain = rest.split('/').all(|part| !matches!(part, "" | "." | ".."));
        return Vec::from_iter(is_plain.then(|| program.into()));
    }
    let is_name = !program.contains('/') && !BUILT_IN.split(' ').any(|it| it == program);
    let folders = search
        .filter(|_| is_name)
        .into_iter()
        .flat_map(std::env::split_paths);
    let mut folders = folders.take_while(|it| it.is_absolute());
    let found = folders.find(|it| it.join(program).is_file());
    let spellings = found
        .into_iter()
        .flat_map(|it| it.canonicalize().into_iter().chain([it]));
    spellings.map(|it| it.join(program)).collect()
}

/// Compiles the entry's glob once, and its expression once if a program matches.
fn remove_matches(entry: &AllowlistEntry, calls: &mut Vec<(&Invocation, Vec<PathBuf>)>) {
    let Ok(glob) = entry.program() else {
        return;
    };
    let arguments = LazyCell::new(|| entry.arguments());
    calls.retain(|(call, paths)| {
        let is_program = match entry.pattern.contains('/') {
            true => paths.iter().any(|path| glob.is_match(path)),
            false if BUILT_IN.split(' ').any(|it| it == call.program) => {
                entry.pattern.trim() == call.program
            }
            false => !call.program.contains('/') && glob.is_match(Path::new(&call.program)),
        };
        // In bash, `-v` makes these set a variable, or evaluate an expression that may hold a command.
        let names_variable = matches!(&*call.program, "printf" | "test")
            && (call.has_wildcard || call.arguments.iter().any(|it| it.starts_with("-v")));
        let is_match = is_program
            && !names_variable
            && match &*arguments {
                Ok(None) => true,
                Ok(Some(pattern)) => {
                    !call.has_wildcard && pattern.is_match(&call.arguments.join(" "))
                }
                Err(_) => false,
            };
        !is_match
    });
}
