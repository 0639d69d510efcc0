//! `$include`: a file, and the files that it brings in.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::document::Document;
use super::variables::Env;
use crate::ConfigError;

const INCLUDE: &str = "$include";
const ROOTS_VARIABLE: &str = "OPENCLAW_INCLUDE_ROOTS";
const MAX_DEPTH: usize = 10;
/// A few files that each include the next one many times would otherwise take for ever.
const MAX_FILES: usize = 256;

/// The files that the settings came from.
#[derive(Default)]
pub struct Sources {
    /// Each file with the key at which it is included. A file comes before those that it overrides.
    files: Vec<(Vec<String>, Document)>,
}

impl Sources {
    /// The file's settings, with each `$include` replaced.
    pub fn read(path: &Path, env: Env) -> Result<(Self, Value), ConfigError> {
        let extra = env(ROOTS_VARIABLE).unwrap_or_default();
        let folders = [path.to_owned(), path.canonicalize().unwrap_or_default()];
        let folders = folders.into_iter().map(|file| file.with_file_name("."));
        let roots = folders.chain(std::env::split_paths(&extra));
        let mut reader = Reader {
            roots: roots.filter_map(|root| root.canonicalize().ok()).collect(),
            open: Vec::new(),
            key: Vec::new(),
            sources: Self::default(),
        };
        let tree = reader.file(path)?;
        Ok((reader.sources, tree))
    }

    /// `None` for settings that came from no file.
    pub fn main_path(&self) -> Option<&Path> {
        self.files.first().map(|(_, file)| file.path.as_path())
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        Vec::from_iter(self.files.iter().map(|(_, file)| file.path.clone()))
    }

    /// The file that has the longest prefix of `key`, the part of `key` within that file, and the
    /// line.
    fn find<'k>(&self, key: &'k [String]) -> Option<(&Document, &'k [String], Option<usize>)> {
        let candidates = self.files.iter().rev().filter_map(|(at, file)| {
            let rest = key.strip_prefix(at.as_slice())?;
            let (depth, line) = file.line_of(rest).unzip();
            Some((depth.map(|depth| at.len() + depth), (file, rest, line)))
        });
        let best = candidates.max_by_key(|(depth, _)| *depth);
        best.map(|(_, found)| found)
    }

    pub fn place_of(&self, key: &[String]) -> Option<(&Path, Option<usize>)> {
        let (file, _, line) = self.find(key)?;
        Some((&file.path, line))
    }

    pub fn spelling_of(&self, key: &[String]) -> Option<String> {
        let (file, rest, _) = self.find(key)?;
        file.spelling_of(rest)
    }
}

/// Whether `tree` has an `$include` anywhere.
pub fn has_include(tree: &Value) -> bool {
    match tree {
        Value::Object(fields) => fields.contains_key(INCLUDE) || fields.values().any(has_include),
        Value::Array(items) => items.iter().any(has_include),
        _ => false,
    }
}

struct Reader {
    roots: Vec<PathBuf>,
    /// The files being read, the outermost first.
    open: Vec<PathBuf>,
    key: Vec<String>,
    sources: Sources,
}

impl Reader {
    fn file(&mut self, path: &Path) -> Result<Value, ConfigError> {
        let document = Document::read(path)?;
        let mut tree = document.parse()?;
        self.sources.files.push((self.key.clone(), document));
        self.open.push(path.canonicalize().unwrap_or_default());
        self.expand(&mut tree, path)?;
        self.open.pop();
        Ok(tree)
    }

    fn expand(&mut self, node: &mut Value, file: &Path) -> Result<(), ConfigError> {
        let written = node.as_object_mut().and_then(|it| it.remove(INCLUDE));
        let children: Vec<(String, &mut Value)> = match node {
            Value::Object(fields) => fields.iter_mut().map(|(k, v)| (k.clone(), v)).collect(),
            Value::Array(items) => (0..).map(|at: usize| at.to_string()).zip(items).collect(),
            _ => return Ok(()),
        };
        let has_siblings = !children.is_empty();
        for (name, child) in children {
            self.key.push(name);
            self.expand(child, file)?;
            self.key.pop();
        }
        let names = match written {
            None => return Ok(()),
            Some(Value::Array(names)) => names,
            Some(name) => vec![name],
        };
        let mut included = Vec::new();
        for name in names.iter().rev() {
            let path = self.admit(name, file).map_err(|why| self.fault(why))?;
            included.push(self.file(&path)?);
        }
        let mut merged = included.into_iter().rev().fold(Value::Null, merge);
        if has_siblings {
            if !merged.is_object() && !merged.is_null() {
                return Err(self.fault("has keys beside it, so it must hold a mapping".to_owned()));
            }
            merged = merge(merged, node.take());
        }
        *node = merged;
        Ok(())
    }

    fn admit(&self, name: &Value, file: &Path) -> Result<PathBuf, String> {
        let name = name.as_str().ok_or("must be a path, or a list of paths")?;
        let path: PathBuf = file.with_file_name("").join(name).components().collect();
        let real = path
            .canonicalize()
            .map_err(|error| format!("{name} cannot be read: {error}"))?;
        if !self.roots.iter().any(|root| real.starts_with(root)) {
            Err(format!(
                "{name} is outside the folder of the config file; name its folder in {ROOTS_VARIABLE}"
            ))
        } else if self.open.contains(&real) {
            Err(format!(
                "{name} includes itself, directly or through others"
            ))
        } else if self.open.len() > MAX_DEPTH {
            Err(format!("files are nested more than {MAX_DEPTH} deep"))
        } else if self.sources.files.len() > MAX_FILES {
            Err(format!("more than {MAX_FILES} files are included"))
        } else {
            Ok(path)
        }
    }

    fn fault(&self, why: String) -> ConfigError {
        let key = [self.key.as_slice(), &[INCLUDE.to_owned()]].concat();
        ConfigError::new(&key, why).in_sources(&self.sources)
    }
}

/// As in OpenClaw, mappings are merged, lists are joined, and otherwise the later value wins.
fn merge(earlier: Value, later: Value) -> Value {
    match (earlier, later) {
        (Value::Object(mut fields), Value::Object(more)) => {
            for (name, value) in more {
                let slot = fields.entry(name).or_insert(Value::Null);
                *slot = merge(slot.take(), value);
            }
            fields.into()
        }
        (Value::Array(items), Value::Array(more)) => [items, more].concat().into(),
        (earlier, Value::Null) => earlier,
        (_, later) => later,
    }
}

impl ConfigError {
    /// Adds the file that has the key, which is `path` or one that it includes, and the key's line.
    pub fn in_file(self, path: &Path) -> Self {
        match Sources::read(path, &|name| std::env::var(name).ok()) {
            Ok((sources, _)) => self.in_sources(&sources),
            Err(_) => self.at(path, None),
        }
    }

    pub(super) fn in_sources(self, sources: &Sources) -> Self {
        match sources.place_of(&self.key) {
            Some((path, line)) => self.at(path, line),
            None => self,
        }
    }
}
