//! Where a file is in a workspace, and what its place means.

use std::fmt::{self, Display};

use unicode_normalization::UnicodeNormalization;

use super::{Error, Result, Tenant};
use crate::transcript::headline;

/// The files that go into the system prompt, in this order.
pub const START_UP_FILES: [&str; 7] = [
    "AGENTS.md",
    "SOUL.md",
    "IDENTITY.md",
    USER_FILE,
    "TOOLS.md",
    "BOOTSTRAP.md",
    MEMORY_FILE,
];
pub const USER_FILE: &str = "USER.md";
pub const MEMORY_FILE: &str = "MEMORY.md";
pub const MEMORY_FOLDER: &str = "memory";
pub const SKILLS_FOLDER: &str = "skills";
pub const SKILL_FILE: &str = "SKILL.md";
pub const UPLOADS_FOLDER: &str = "uploads";
const REPLACED_FOLDER: &str = "replaced";

const MAX_PATH_BYTES: usize = 1024;
/// What file systems allow, so that a workspace can be copied to a disk.
const MAX_NAME_BYTES: usize = 255;
/// Leaves room for a mark within [`MAX_NAME_BYTES`].
const MAX_STEM_BYTES: usize = 180;
const MAX_EXTENSION_BYTES: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkspaceId {
    pub tenant: Tenant,
    pub agent: String,
}

/// Names joined by `/`, none of which is `.` or `..`. The default is the workspace itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkspacePath(String);

impl WorkspacePath {
    /// The names that mean something to the gateway get one spelling, whatever their letter case.
    pub fn parse(typed: &str) -> Result<Self> {
        let refuse = |why: &str| {
            let path = headline(typed, 100);
            Err(Error::Invalid(format!("the path {path:?} {why}")))
        };
        let too_long =
            || format!("is over {MAX_PATH_BYTES} bytes, or has a name of over {MAX_NAME_BYTES}");
        if typed.len() > 4 * MAX_PATH_BYTES {
            return refuse(&too_long());
        }
        let text = String::from_iter(typed.trim().nfc()).replace('\\', "/");
        if text.contains(char::is_control) {
            return refuse("holds a control character");
        }
        let leaves = "leads outside, so there is no such file or folder inside the workspace. Give one such as notes/plan.md";
        let is_absolute =
            |it: &str| it.starts_with('/') || it.starts_with("~/") || it.get(1..3) == Some(":/");
        if is_absolute(&text) {
            return refuse(leaves);
        }
        let mut names = Vec::new();
        for name in text.split('/').map(str::trim) {
            match name {
                "" | "." => {}
                ".." if names.pop().is_some() => {}
                ".." => return refuse(leaves),
                name => names.push(name),
            }
        }
        if let Some(first) = names.first_mut() {
            let mut known = START_UP_FILES.iter().chain(&[MEMORY_FOLDER, SKILLS_FOLDER]);
            *first = known
                .find(|it| it.eq_ignore_ascii_case(first))
                .unwrap_or(first);
        }
        if let [SKILLS_FOLDER, .., last] = &mut names[..]
            && last.eq_ignore_ascii_case(SKILL_FILE)
        {
            *last = SKILL_FILE;
        }
        let path = names.join("/");
        if is_absolute(&path) {
            return refuse(leaves);
        }
        match path.len() > MAX_PATH_BYTES || names.iter().any(|it| it.len() > MAX_NAME_BYTES) {
            true => refuse(&too_long()),
            false => Ok(Self(path)),
        }
    }

    /// For a path that [`Self::parse`] gave before.
    pub fn stored(path: impl Into<String>) -> Self {
        Self(path.into())
    }

    /// A place in `folder` for a file of any name, with `mark` before its extension.
    pub fn named(folder: &str, name: &str, mark: &str) -> Self {
        let name = name.rsplit(['/', '\\']).next().unwrap_or_default();
        let name = String::from_iter(name.nfc().filter(|c| !c.is_control()));
        let name = Some(name.trim()).filter(|it| !matches!(*it, "" | "." | ".."));
        let name = name.unwrap_or("file");
        let dot = name
            .rfind('.')
            .filter(|&at| at > 0 && name.len() - at <= MAX_EXTENSION_BYTES);
        let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
        let stem = stem[..stem.floor_char_boundary(MAX_STEM_BYTES)].trim_end();
        Self(format!("{folder}/{stem}{mark}{extension}"))
    }

    /// Where a version of this file is kept that was written over unseen.
    pub fn when_replaced(&self, random_id: &str) -> Self {
        Self::named(
            REPLACED_FOLDER,
            self.name(),
            &format!("-{}", &random_id[..8]),
        )
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    pub fn parent(&self) -> Option<Self> {
        let parent = self.0.rsplit_once('/').map_or("", |(parent, _)| parent);
        (!self.is_root()).then(|| Self::stored(parent))
    }

    /// What the path of everything in this folder starts with.
    pub fn prefix(&self) -> String {
        match self.is_root() {
            true => String::new(),
            false => format!("{}/", self.0),
        }
    }

    /// `skills/NAME/SKILL.md`, or one folder deeper.
    pub fn is_skill(&self) -> bool {
        let names = Vec::from_iter(self.0.split('/'));
        matches!(
            names[..],
            [SKILLS_FOLDER, _, SKILL_FILE] | [SKILLS_FOLDER, _, _, SKILL_FILE]
        )
    }

    pub fn is_start_up_file(&self) -> bool {
        START_UP_FILES.contains(&self.as_str())
    }

    pub fn is_in_prompt(&self) -> bool {
        self.is_start_up_file() || self.is_skill()
    }

    /// Whether it is where the agent keeps what it knows about the user.
    pub fn is_memory(&self) -> bool {
        let in_folder = self
            .0
            .split_once('/')
            .is_some_and(|(first, _)| first == MEMORY_FOLDER);
        in_folder || matches!(self.as_str(), USER_FILE | MEMORY_FILE)
    }
}

impl Display for WorkspacePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if self.is_root() { "." } else { &self.0 })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn spellings_of_one_place_give_one_path() {
        for (typed, path) in [
            (" ./notes//a/../plan.md ", "notes/plan.md"),
            ("notes\\plan.md", "notes/plan.md"),
            ("memory.md", "MEMORY.md"),
            ("Skills/pdf/skill.MD", "skills/pdf/SKILL.md"),
            ("notes/memory.md", "notes/memory.md"),
            ("cafe\u{301}.txt", "caf\u{e9}.txt"),
            (".", ""),
        ] {
            assert_eq!(WorkspacePath::parse(typed).unwrap().as_str(), path);
        }
        for typed in [
            "..",
            "a/../../b",
            "/etc/hosts",
            "~/a",
            "C:\\a",
            "a\0",
            " .. /a",
        ] {
            assert!(WorkspacePath::parse(typed).is_err(), "{typed}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_name_gives_a_path_that_reads_back_as_itself(name in "[a. /\\\\\n:字]{0,12}|[字 .]{0,200}") {
            let path = WorkspacePath::named(UPLOADS_FOLDER, &name, "");
            prop_assert_eq!(path.parent().unwrap().0, UPLOADS_FOLDER);
            prop_assert_eq!(WorkspacePath::parse(path.as_str()).unwrap(), path);
        }
    }
}
