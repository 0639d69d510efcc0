//! `spec.workspace`, checked and resolved to a volume or to an archive of files.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::object::{Kind, Objects};
use crate::problem::Problem;
use crate::references::contents;
use crate::resource::{Spec, Workspace, WorkspaceVolume};

pub const WORKSPACE_PATH: &str = "/workspace";
const MAX_NAME_BYTES: usize = 255;
/// A Secret holds 1 MiB, and has the settings too.
const MAX_ARCHIVE_BYTES: usize = 800 << 10;

pub enum ValidWorkspace<'a> {
    /// The files, as a ZIP file that is the same for the same files.
    Archive(Vec<u8>),
    Volume {
        name: &'a str,
        folder: String,
    },
}

impl ValidWorkspace<'_> {
    pub fn archive(&self) -> Option<&[u8]> {
        match self {
            Self::Archive(bytes) => Some(bytes),
            Self::Volume { .. } => None,
        }
    }

    /// The agents' folder in a pod. It is no `subPath`, which would not follow a link that changes.
    pub fn path(&self) -> String {
        match self {
            Self::Volume { folder, .. } if !folder.is_empty() => {
                format!("{WORKSPACE_PATH}/{folder}")
            }
            _ => WORKSPACE_PATH.to_owned(),
        }
    }
}

pub fn resolve<'a>(spec: &'a Spec, live: &Objects) -> Result<Option<ValidWorkspace<'a>>, Problem> {
    let Some(workspace) = &spec.workspace else {
        return Ok(None);
    };
    let has_files = workspace.config_map.is_some()
        || !workspace.folders.is_empty()
        || !workspace.files.is_empty();
    let resolved = match (&workspace.volume, has_files) {
        (None, true) => files(workspace, live),
        (Some(from), false) => volume(from, spec),
        _ => Err("set either volume, or any of configMap, folders and files".to_owned()),
    };
    let invalid = |why| Problem::new("InvalidWorkspace", format!("spec.workspace: {why}"));
    resolved.map(Some).map_err(invalid)
}

fn volume<'a>(from: &'a WorkspaceVolume, spec: &Spec) -> Result<ValidWorkspace<'a>, String> {
    let name = &from.name;
    if !spec.volumes.iter().any(|volume| volume.name == *name) {
        return Err(format!("spec.volumes has no volume named {name:?}"));
    }
    let folder = clean(from.path.as_deref().unwrap_or_default())?;
    Ok(ValidWorkspace::Volume { name, folder })
}

fn files(workspace: &Workspace, live: &Objects) -> Result<ValidWorkspace<'static>, String> {
    let top = workspace.config_map.iter().map(|name| ("", name));
    let folders = (workspace.folders.iter()).map(|(folder, name)| (folder.as_str(), name));
    let mut found = Vec::new();
    for (folder, name) in top.chain(folders) {
        let folder = clean(folder)?;
        let object = live.get(&Kind::ConfigMap.named(name));
        let entries = object.map(|object| contents(Kind::ConfigMap, object));
        for (key, bytes) in entries.unwrap_or_default() {
            found.push((clean(&format!("./{folder}/{key}"))?, bytes));
        }
    }
    for (written, text) in &workspace.files {
        let path = clean(written)?;
        if path.is_empty() || written.ends_with('/') {
            return Err(format!("{written:?} in files must name a file"));
        }
        found.push((path, text.clone().into_bytes()));
    }

    let mut files = BTreeMap::new();
    for (path, source) in found {
        if files.insert(path.clone(), source).is_some() {
            return Err(format!("the file {path:?} is given twice"));
        }
    }
    let mut folders =
        (files.keys()).flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
    if let Some(both) = folders.find(|folder| files.contains_key(*folder)) {
        return Err(format!("{both:?} is both a file and a folder"));
    }
    let archive = pack(&files).map_err(|error| error.to_string())?;
    if archive.len() > MAX_ARCHIVE_BYTES {
        let (size, limit) = (archive.len() >> 10, MAX_ARCHIVE_BYTES >> 10);
        return Err(format!(
            "the files take {size} KiB when compressed, and the limit is {limit}: use volume"
        ));
    }
    Ok(ValidWorkspace::Archive(archive))
}

fn pack(files: &BTreeMap<String, Vec<u8>>) -> zip::result::ZipResult<Vec<u8>> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().last_modified_time(zip::DateTime::default());
    for (path, bytes) in files {
        archive.start_file(path, options)?;
        archive.write_all(bytes)?;
    }
    Ok(archive.finish()?.into_inner())
}

/// The path without `.` and spare slashes. Kubernetes keeps names that start with `..` for itself.
fn clean(path: &str) -> Result<String, String> {
    let names = Vec::from_iter(path.split('/').filter(|name| !matches!(*name, "" | ".")));
    let fault = if path.starts_with('/') || names.iter().any(|name| name.starts_with("..")) {
        "must be a relative path in which no name starts with two dots"
    } else if path.contains(|c: char| c == '\\' || c.is_control()) {
        "must have / between its names, and no control character"
    } else if names.iter().any(|name| name.len() > MAX_NAME_BYTES) {
        "has a name of over 255 bytes"
    } else {
        return Ok(names.join("/"));
    };
    Err(format!("{path:?} {fault}"))
}
