//! Files sent with a message: checking them on the way in, and fetching them again.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use schemars::JsonSchema;
use serde::Deserialize;

use super::declaration::{Call, Id, Payload, Text};
use crate::domain::{Error, Result, Upload};
use crate::service::check_file;
use crate::transcript::Attachment;

const MAX_ATTACHMENTS: usize = 50;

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

pub fn decode(attachments: Vec<AttachmentParams>) -> Result<Vec<Upload>> {
    if attachments.len() > MAX_ATTACHMENTS {
        return Err(Error::FileTooLarge(format!(
            "a message takes at most {MAX_ATTACHMENTS} attachments"
        )));
    }
    (1..).zip(attachments).map(decode_one).collect()
}

fn decode_one((number, params): (usize, AttachmentParams)) -> Result<Upload> {
    let file_name = params.file_name.map(String::from);
    let file_name = file_name.filter(|name| !name.is_empty());
    let label = match &file_name {
        Some(name) => format!("attachment {name:?}"),
        None => format!("attachment {number}"),
    };
    let invalid = |problem| Error::InvalidFile(format!("{label} {problem}"));
    let encoded = match (params.content, params.id) {
        (Some(encoded), _) => encoded,
        (None, Some(id)) => {
            let id = id.into();
            return Ok(Upload::Stored { id, file_name });
        }
        (None, None) => return Err(invalid("needs content or an id")),
    };
    let data_url = encoded
        .strip_prefix("data:")
        .and_then(|url| url.split_once(";base64,"));
    let (url_type, encoded) = data_url.unwrap_or(("", &encoded));
    let content = STANDARD_PAD_INDIFFERENT
        .decode(encoded.split_ascii_whitespace().collect::<String>())
        .map_err(|_| invalid("is not valid base64"))?;
    let declared = params.mime_type.as_deref().unwrap_or(url_type);
    let attachment = Attachment {
        file_name,
        ..check_file(&label, declared, &content)?
    };
    Ok(Upload::Inline {
        attachment,
        content: content.into(),
    })
}

params! {
    struct GetParams {
        attachment_id: Id,
    }
}

pub async fn get(call: Call<'_>, params: GetParams) -> Result<impl Payload> {
    let file = call.service.download(call.caller, &params.attachment_id);
    let (mime_type, content) = file.await?.unzip();
    Ok(object! {
        ok: content.is_some(),
        ?unavailable_reason: content.is_none().then_some("not_found"),
        ?mime_type,
        ?content: content.map(|content| STANDARD.encode(content)),
    })
}
