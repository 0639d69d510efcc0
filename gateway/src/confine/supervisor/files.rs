//! Which files a command may read and write.

use std::path::PathBuf;

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};

use crate::confine::job::Job;

/// The newest version that adds something which we use.
const NEWEST_ABI: i32 = 6;

const DEVICES: [&str; 2] = ["/dev/null", "/dev/full"];

pub fn has_landlock(max_abi: Option<i32>) -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    max_abi != Some(0) && ruleset.handle_access(AccessFs::from_all(ABI::V1)).is_ok()
}

/// Only the first version is needed: seccomp covers what later ones add.
pub fn rules(job: &Job, max_abi: Option<i32>) -> Result<RulesetCreated, RulesetError> {
    let abi = ABI::from(max_abi.unwrap_or(NEWEST_ABI).min(NEWEST_ABI));
    let mut ruleset = Ruleset::default().handle_access(AccessFs::from_all(abi))?;
    if abi >= ABI::V4 {
        ruleset = ruleset.handle_access(AccessNet::from_all(abi))?;
    }
    if abi >= ABI::V6 {
        ruleset = ruleset.scope(Scope::from_all(abi))?;
    }
    let (mut readable, mut writable) = (Vec::new(), job.own_folders());
    for path in &job.read_paths {
        add_without(path.clone(), &job.private_paths, &mut readable);
    }
    for path in &job.write_paths {
        add_without(path.clone(), &job.private_paths, &mut writable);
    }
    writable.extend(DEVICES.map(PathBuf::from));
    let writing = AccessFs::from_all(abi) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    ruleset
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(abi)))?
        .add_rules(path_beneath_rules(writable, writing))
}

/// Landlock has no exceptions, so a folder with something private in it is replaced by its other entries.
fn add_without(path: PathBuf, private: &[PathBuf], paths: &mut Vec<PathBuf>) {
    if !private.iter().any(|it| it.starts_with(&path)) {
        paths.push(path);
    } else if !private.contains(&path) {
        for entry in path.read_dir().into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|it| !it.is_symlink()) {
                add_without(entry.path(), private, paths);
            }
        }
    }
}
