//! The caller's workspace: OpenClaw's start-up files by name, and any file by its path.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::declaration::{Call, Id, Int, Payload, Prose, Text};
use crate::domain::{Error, Result, START_UP_FILES, WorkspacePath};
use crate::service::FileAddress;
use crate::shares::compute;
use crate::transcript::{FileKind, decode_file};
use crate::workspace::{Expected, File, Workspace};

/// Stands where OpenClaw gives a folder of its machine.
pub const WORKSPACE_NAME: &str = ".";
const DEFAULT_PAGE: usize = 250;
const MAX_PAGE: usize = 1000;

type Path = Text<0, 4096>;

params! {
    struct StartUpListParams {
        agent_id: Option<Id>,
    }

    struct StartUpGetParams {
        agent_id: Option<Id>,
        name: Id,
    }

    struct StartUpSetParams {
        agent_id: Option<Id>,
        name: Id,
        content: Prose,
        expected_hash: Option<Id>,
    }

    struct ListParams {
        agent_id: Option<Id>,
        path: Option<Path>,
        offset: Option<Int<0>>,
        limit: Option<Int<1>>,
        /// Adds the fields that OpenClaw's closed schema lacks.
        details: Option<bool>,
    }

    struct GetParams {
        agent_id: Option<Id>,
        path: Path,
        details: Option<bool>,
    }

    struct SetParams {
        agent_id: Option<Id>,
        path: Path,
        content: Prose,
        expected_hash: Option<Id>,
        expected_missing: Option<bool>,
    }

    struct DeleteParams {
        agent_id: Option<Id>,
        path: Path,
        expected_hash: Option<Id>,
        recursive: Option<bool>,
    }
}

/// A file's content as it goes into JSON.
struct Content {
    text: String,
    is_base64: bool,
    hash: String,
    mime_type: String,
}

pub async fn list_start_up(call: Call<'_>, params: StartUpListParams) -> Result<impl Payload> {
    let (workspace, mut files) = (
        call.service
            .workspace(call.caller, params.agent_id.as_deref())?,
        Vec::new(),
    );
    for name in START_UP_FILES {
        files.push(start_up_file(
            name,
            workspace.find(&WorkspacePath::stored(name)).await?,
            None,
        ));
    }
    Ok(object! { agent_id: workspace.id.agent, workspace: WORKSPACE_NAME, files })
}

pub async fn get_start_up(call: Call<'_>, params: StartUpGetParams) -> Result<impl Payload> {
    read_start_up(
        call.service
            .workspace(call.caller, params.agent_id.as_deref())?,
        start_up_name(&params.name)?,
    )
    .await
}

pub async fn set_start_up(call: Call<'_>, params: StartUpSetParams) -> Result<impl Payload> {
    let (agent_id, path) = (params.agent_id.as_deref(), start_up_name(&params.name)?);
    let expected = params
        .expected_hash
        .as_deref()
        .map_or(Expected::Anything, Expected::Hash);
    call.service
        .save_text(
            call.caller,
            FileAddress { agent_id, path },
            expected,
            params.content.into(),
        )
        .await?;
    Ok(
        object! { ok: true, ..read_start_up(call.service.workspace(call.caller, agent_id)?, path).await? },
    )
}

pub async fn list(call: Call<'_>, params: ListParams) -> Result<impl Payload> {
    let workspace = call
        .service
        .workspace(call.caller, params.agent_id.as_deref())?;
    let folder = workspace.path(params.path.as_deref().unwrap_or_default())?;
    let (listing, has_details) = (workspace.list(&folder).await?, params.details == Some(true));
    let mut entries = Vec::from_iter(listing.entries);
    entries.sort_by_cached_key(|(path, it)| (!it.is_folder, path.name().to_lowercase()));
    let (total_entries, offset) = (entries.len(), params.offset.map_or(0, Int::size));
    let page = entries
        .into_iter()
        .skip(offset)
        .take(params.limit.map_or(DEFAULT_PAGE, Int::size).min(MAX_PAGE));
    let entries = page.map(|(path, it)| {
        object! {
            path: path.as_str().to_owned(),
            name: path.name().to_owned(),
            kind: if it.is_folder { "directory" } else { "file" },
            ?size: (!it.is_folder).then_some(it.bytes),
            ?updated_at_ms: (!it.is_folder).then_some(it.updated_at),
            ?shared: has_details.then_some(it.is_shared),
            ?read_only: has_details.then_some(it.is_read_only),
        }
    });
    Ok(object! {
        agent_id: workspace.id.agent,
        path: folder.as_str().to_owned(),
        entries: Vec::from_iter(entries),
        total_entries,
        offset,
        ?parent_path: folder.parent().map(|it| it.as_str().to_owned()),
        ?truncated: has_details.then_some(listing.is_cut),
    })
}

pub async fn get(call: Call<'_>, params: GetParams) -> Result<impl Payload> {
    let workspace = call
        .service
        .workspace(call.caller, params.agent_id.as_deref())?;
    let file = workspace
        .find(&workspace.path(&params.path)?)
        .await?
        .ok_or(Error::PathNotFound)?;
    let (content, has_details) = (
        content_of(&workspace, &file).await?,
        params.details == Some(true),
    );
    let file = object! {
        path: file.path.to_string(),
        name: file.path.name().to_owned(),
        size: file.bytes(),
        updated_at_ms: file.updated_at(),
        mime_type: content.mime_type,
        encoding: if content.is_base64 { "base64" } else { "utf8" },
        content: content.text,
        ?hash: has_details.then_some(content.hash),
        ?shared: has_details.then_some(file.is_shared),
        ?read_only: has_details.then_some(file.is_read_only),
    };
    Ok(object! { agent_id: workspace.id.agent, file })
}

pub async fn set(call: Call<'_>, params: SetParams) -> Result<impl Payload> {
    let address = FileAddress {
        agent_id: params.agent_id.as_deref(),
        path: &params.path,
    };
    let expected = match (
        params.expected_hash.as_deref(),
        params.expected_missing == Some(true),
    ) {
        (Some(_), true) => {
            return Err(call.invalid("give expectedHash or expectedMissing, not both"));
        }
        (Some(hash), false) => Expected::Hash(hash),
        (None, true) => Expected::Nothing,
        (None, false) => Expected::Anything,
    };
    let hash = call
        .service
        .save_text(call.caller, address, expected, params.content.into())
        .await?;
    let path = call
        .service
        .workspace(call.caller, address.agent_id)?
        .path(address.path)?;
    Ok(object! { ok: true, path: path.to_string(), hash })
}

pub async fn delete(call: Call<'_>, params: DeleteParams) -> Result<impl Payload> {
    let address = FileAddress {
        agent_id: params.agent_id.as_deref(),
        path: &params.path,
    };
    let expected = params
        .expected_hash
        .as_deref()
        .map_or(Expected::Anything, Expected::Hash);
    let deleted = call
        .service
        .delete_path(
            call.caller,
            address,
            expected,
            params.recursive == Some(true),
        )
        .await?;
    Ok(object! { ok: true, deleted })
}

fn start_up_name(typed: &str) -> Result<&'static str> {
    let name = START_UP_FILES
        .into_iter()
        .find(|it| it.eq_ignore_ascii_case(typed.trim()));
    name.ok_or_else(|| {
        Error::Invalid(format!(
            "unsupported file {typed:?}: it must be one of {}",
            START_UP_FILES.join(", ")
        ))
    })
}

async fn read_start_up(workspace: Workspace, name: &'static str) -> Result<impl Payload + use<>> {
    let file = workspace.find(&WorkspacePath::stored(name)).await?;
    let content = match &file {
        Some(file) => Some(content_of(&workspace, file).await?).filter(|it| !it.is_base64),
        None => None,
    };
    Ok(
        object! { agent_id: workspace.id.agent, workspace: WORKSPACE_NAME, file: start_up_file(name, file, content) },
    )
}

fn start_up_file(name: &'static str, file: Option<File>, content: Option<Content>) -> impl Payload {
    let (content, hash) = content.map(|it| (it.text, it.hash)).unzip();
    object! {
        name,
        path: name,
        missing: file.is_none(),
        ?size: file.as_ref().map(File::bytes),
        ?updated_at_ms: file.as_ref().map(File::updated_at),
        ?content,
        ?hash,
    }
}

async fn content_of(workspace: &Workspace, file: &File) -> Result<Content> {
    let whole = workspace.whole(file).await?;
    compute((), move || {
        let is_base64 = FileKind::of(&whole.mime_type) != FileKind::Text;
        let text = if is_base64 {
            STANDARD.encode(&whole.content)
        } else {
            decode_file(&whole.content)
        };
        Content {
            text,
            is_base64,
            hash: whole.hash,
            mime_type: whole.mime_type,
        }
    })
    .await
}
