//! The files that a session's replies have handed to the user.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::declaration::{Call, Id, Key, Payload};
use crate::domain::{Error, Result, SessionKey};
use crate::service::HandedFile;
use crate::shares::compute;

params! {
    struct ListParams(session_key: Key) {
        run_id: Option<Id>,
    }

    struct GetParams(session_key: Key) {
        artifact_id: Id,
    }
    ignores "runId"
}

pub async fn list(call: Call<'_>, params: ListParams) -> Result<impl Payload> {
    let key = call.key(&params)?;
    let mut files = call.service.handed_files(call.caller, &key, None).await?;
    files.retain(|it| {
        params
            .run_id
            .as_deref()
            .is_none_or(|id| it.run_id.as_deref() == Some(id))
    });
    Ok(object! { artifacts: Vec::from_iter(files.into_iter().map(|it| summary(&key, it))) })
}

pub async fn get(call: Call<'_>, params: GetParams) -> Result<impl Payload> {
    let key = call.key(&params)?;
    let found = call
        .service
        .handed_files(call.caller, &key, Some(&params.artifact_id))
        .await?
        .pop();
    Ok(object! { artifact: summary(&key, found.ok_or_else(not_found)?) })
}

pub async fn download(call: Call<'_>, params: GetParams) -> Result<impl Payload> {
    let id = params.artifact_id.to_owned();
    let described = get(call, params).await?;
    let (_, content) = call
        .service
        .download_whole(call.caller, &id)
        .await?
        .ok_or_else(not_found)?;
    Ok(
        object! { encoding: "base64", data: compute((), move || STANDARD.encode(content)).await?, ..described },
    )
}

fn not_found() -> Error {
    Error::FileMissing("artifact not found".to_owned())
}

fn summary(
    key: &SessionKey,
    HandedFile {
        file,
        depth,
        run_id,
    }: HandedFile,
) -> impl Payload + use<> {
    #[derive(serde::Serialize, schemars::JsonSchema)]
    #[schemars(inline)]
    struct Kind {
        r#type: &'static str,
    }
    let kind = Kind {
        r#type: if file.is_image() { "image" } else { "file" },
    };
    object! {
        id: file.id,
        title: file.file_name.unwrap_or_default(),
        mime_type: file.mime_type,
        size_bytes: file.size_bytes,
        session_key: key.as_str().to_owned(),
        message_seq: depth,
        download: object! { mode: "bytes" },
        ?run_id,
        ..kind
    }
}
