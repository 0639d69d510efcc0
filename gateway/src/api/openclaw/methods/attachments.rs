//! Files sent with a message: storing them on the way in, and fetching them again.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::stream;
use schemars::JsonSchema;
use serde::Deserialize;

use super::declaration::{Call, Id, Payload, Text};
use crate::api::inline_file::{MAX_ATTACHMENTS, decode_inline};
use crate::domain::commands::Accepted;
use crate::domain::{Error, Message, Result, Upload};
use crate::service::UploadRoute;
use crate::shares::compute;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AttachmentParams {
    mime_type: Option<Text<0, 128>>,
    file_name: Option<Text<0, 255>>,
    /// Base64, or a data URL.
    content: Option<String>,
    /// In place of `content`: a file that the gateway has already.
    id: Option<Id>,
}

/// An attachment whose base64 has been read.
pub(super) struct Decoded {
    pub upload: Upload,
    label: String,
    declared_type: String,
}

/// Stores the files that come inline. If one is refused, none is kept.
pub async fn receive(call: Call<'_>, attachments: Vec<AttachmentParams>) -> Result<Vec<Upload>> {
    if attachments.len() > MAX_ATTACHMENTS {
        return Err(Error::FileTooLarge(format!(
            "a message takes at most {MAX_ATTACHMENTS} attachments"
        )));
    }
    let has_content = attachments.iter().any(|it| it.content.is_some());
    let decode_all = move || {
        (1..)
            .zip(attachments)
            .map(decode)
            .collect::<Result<Vec<_>>>()
    };
    let decoded = match has_content {
        true => compute((), decode_all).await?,
        false => decode_all(),
    };
    let mut uploads = Vec::new();
    for Decoded {
        mut upload,
        label,
        declared_type,
    } in decoded?
    {
        if let Some(content) = upload.inline.clone() {
            let storing = call.service.upload(
                call.caller,
                UploadRoute::Inline,
                &label,
                &declared_type,
                stream::iter([Ok(content)]),
            );
            upload.id = discard_on_error(call, &uploads, storing.await).await?.id;
        }
        uploads.push(upload);
    }
    Ok(uploads)
}

/// Sends a message whose files are from [`receive`].
pub async fn send(call: Call<'_>, message: &mut Message) -> Result<Accepted> {
    let sent = call.service.send(call.caller, message).await;
    if matches!(sent, Ok(Accepted::Repeated(_))) {
        discard(call, &message.uploads).await;
    }
    discard_on_error(call, &message.uploads, sent).await
}

/// In an outage the files are left to expire, because their message may have been stored after all.
pub async fn discard_on_error<T>(
    call: Call<'_>,
    uploads: &[Upload],
    result: Result<T>,
) -> Result<T> {
    if result
        .as_ref()
        .is_err_and(|error| !matches!(error, Error::Unavailable(_)))
    {
        discard(call, uploads).await;
    }
    result
}

async fn discard(call: Call<'_>, uploads: &[Upload]) {
    for upload in uploads.iter().filter(|it| it.inline.is_some()) {
        // One that cannot be discarded expires.
        let _ = call
            .service
            .discard_upload(call.caller, UploadRoute::Inline, &upload.id)
            .await;
    }
}

pub(super) fn decode((number, params): (usize, AttachmentParams)) -> Result<Decoded> {
    let file_name = params.file_name.map(String::from);
    let file_name = file_name.filter(|name| !name.is_empty());
    let label = match &file_name {
        Some(name) => format!("attachment {name:?}"),
        None => format!("attachment {number}"),
    };
    let invalid = |problem| Error::InvalidFile(format!("{label} {problem}"));
    let (mut id, mut inline, mut declared_type) =
        (String::new(), None, params.mime_type.map(String::from));
    match (params.content, params.id) {
        (Some(encoded), _) => {
            let (url_type, content) = decode_inline(&label, encoded)?;
            declared_type.get_or_insert(url_type);
            inline = Some(content);
        }
        (None, Some(stored)) => id = stored.into(),
        (None, None) => return Err(invalid("needs content or an id")),
    }
    Ok(Decoded {
        upload: Upload {
            id,
            file_name,
            path: None,
            inline,
        },
        label,
        declared_type: declared_type.unwrap_or_default(),
    })
}

params! {
    struct GetParams {
        attachment_id: Id,
    }
}

pub async fn get(call: Call<'_>, params: GetParams) -> Result<impl Payload> {
    let file = call
        .service
        .download_whole(call.caller, &params.attachment_id);
    let (mime_type, content) = file.await?.unzip();
    let content = match content {
        Some(content) => Some(compute((), move || STANDARD.encode(content)).await?),
        None => None,
    };
    Ok(object! {
        ok: content.is_some(),
        ?unavailable_reason: content.is_none().then_some("not_found"),
        ?mime_type,
        ?content,
    })
}
