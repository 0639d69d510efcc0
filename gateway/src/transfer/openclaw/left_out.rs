//! What an import does not take from a workspace on a disk.

use std::path::Path;

const OF_TOOLS: [&str; 4] = [".git", "node_modules", ".venv", "__pycache__"];
const SECRET_NAMES: [&str; 11] = [
    ".aws",
    ".envrc",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".secrets",
    ".ssh",
    "credentials.json",
];
const SECRET_ENDINGS: [&str; 3] = [".env", ".p12", ".pfx"];
const SAMPLE_ENDINGS: [&str; 3] = [".example", ".sample", ".template"];
const MAY_BE_SECRET: &str =
    "it may hold secrets, which the model and all of the tenant's users could read";

/// Why, for a path inside a workspace.
pub fn by_path(inside: &Path) -> Option<&'static str> {
    inside.iter().find_map(|name| {
        let name = name.to_string_lossy().to_lowercase();
        let ends_in = |endings: &[&str]| endings.iter().any(|it| name.ends_with(it));
        let is_secret = SECRET_NAMES.contains(&&*name)
            || ends_in(&SECRET_ENDINGS)
            || (name.starts_with(".env.") && !ends_in(&SAMPLE_ENDINGS));
        match OF_TOOLS.contains(&&*name) {
            true => Some("it holds a tool's own data"),
            false => is_secret.then_some(MAY_BE_SECRET),
        }
    })
}

/// Why, for a private key. Those have any name.
pub fn by_content(content: &[u8]) -> Option<&'static str> {
    let start = String::from_utf8_lossy(&content[..content.len().min(100)]);
    let first_line = start
        .trim_start_matches('\u{feff}')
        .trim_start()
        .lines()
        .next()?;
    (first_line.starts_with("-----BEGIN ") && first_line.contains("PRIVATE KEY"))
        .then_some(MAY_BE_SECRET)
}
