//! Files sent with a message: checking them on the way in, and fetching them again.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use claw_protocol::ErrorShape;
use serde::Deserialize;
use serde_json::json;

use super::params::{Id, Text};
use super::{Answer, Call, ok};
use crate::run::Upload;
use crate::transcript::{
    Attachment, MAX_ATTACHMENT_BYTES, MAX_IMAGE_BYTES, image_type, new_id, text_type,
};

const MAX_ATTACHMENTS: usize = 50;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AttachmentParams {
    mime_type: Option<Text<0, 128>>,
    file_name: Option<Text<0, 255>>,
    /// Base64, or a data URL.
    content: Option<String>,
    /// In place of `content`: a file that the gateway has already.
    id: Option<Id>,
}

pub fn decode(attachments: Vec<AttachmentParams>) -> Result<Vec<Upload>, ErrorShape> {
    if attachments.len() > MAX_ATTACHMENTS {
        return Err(refused(
            "too-large",
            format!("a message takes at most {MAX_ATTACHMENTS} attachments"),
        ));
    }
    attachments
        .into_iter()
        .zip(1..)
        .map(|(params, number)| decode_one(params, number))
        .collect()
}

fn decode_one(params: AttachmentParams, number: usize) -> Result<Upload, ErrorShape> {
    let file_name = params
        .file_name
        .map(String::from)
        .filter(|name| !name.is_empty());
    let label = file_name.as_ref().map_or_else(
        || format!("attachment {number}"),
        |name| format!("attachment {name:?}"),
    );
    let encoded = match (params.content, params.id) {
        (Some(encoded), _) => encoded,
        (None, Some(id)) => {
            return Ok(Upload::Stored {
                id: id.into(),
                file_name,
            });
        }
        (None, None) => {
            return Err(refused(
                "invalid",
                format!("{label} needs content or an id"),
            ));
        }
    };
    let data_url = encoded
        .strip_prefix("data:")
        .and_then(|url| url.split_once(";base64,"));
    let (url_type, encoded) = data_url.unwrap_or(("", &encoded));
    let content = STANDARD_PAD_INDIFFERENT
        .decode(encoded.split_ascii_whitespace().collect::<String>())
        .map_err(|_| refused("invalid", format!("{label} is not valid base64")))?;
    let declared = params.mime_type.as_deref().unwrap_or(url_type);
    let attachment = Attachment {
        file_name,
        ..check(&label, declared, &content)?
    };
    Ok(Upload::Inline {
        attachment,
        content,
    })
}

/// Describes a file that a message may carry. `label` names it in a refusal.
pub fn check(label: &str, declared_type: &str, content: &[u8]) -> Result<Attachment, ErrorShape> {
    if content.is_empty() {
        return Err(refused("invalid", format!("{label} is empty")));
    }

    let declared = declared_type
        .split(';')
        .next()
        .unwrap_or_default()
        .trim()
        .to_lowercase();
    let unsupported = || {
        let named = if declared.is_empty() {
            "an unknown type"
        } else {
            &declared
        };
        refused(
            "unsupported",
            format!(
                "{label} is not one of PNG, JPEG, GIF, WebP or text: it was sent as {named:.128}"
            ),
        )
    };
    let (mime_type, limit) = match image_type(content) {
        Some(image) => (image.to_owned(), MAX_IMAGE_BYTES),
        None => (
            text_type(&declared, content).ok_or_else(unsupported)?,
            MAX_ATTACHMENT_BYTES,
        ),
    };
    if content.len() > limit {
        return Err(refused(
            "too-large",
            format!(
                "{label} is {} bytes, over the limit of {limit}",
                content.len()
            ),
        ));
    }
    Ok(Attachment {
        id: new_id(),
        mime_type,
        file_name: None,
        size_bytes: content.len(),
    })
}

fn refused(reason: &str, message: String) -> ErrorShape {
    ErrorShape::invalid(message).with_details(json!({"reason": format!("{reason}-attachment")}))
}

pub async fn get(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        attachment_id: Id,
    }
    let params: Params = call.params("")?;
    match call
        .runner
        .store
        .attachment(&call.caller.tenant, &params.attachment_id)
        .await?
    {
        Some((mime_type, content)) => {
            ok(json!({"ok": true, "mimeType": mime_type, "content": STANDARD.encode(content)}))
        }
        None => ok(json!({"ok": false, "unavailableReason": "not_found"})),
    }
}
