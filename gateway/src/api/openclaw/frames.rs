//! The three kinds of frame: request, response and event.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use claw_protocol::ErrorShape;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio_tungstenite::tungstenite::Utf8Bytes;

use super::events::WireEvent;
use super::methods::Answer;
use crate::shares::{Tallied, TenantTally};

const MAX_JSON_DEPTH: usize = 64;
/// A value of two bytes can take a hundred once it is parsed.
const MAX_JSON_VALUES: usize = 20_000;
/// The id is echoed, so it must not make a response large.
const MAX_ID_BYTES: usize = 4096;

pub struct Request {
    /// As JSON, to be echoed as it came.
    pub id: Box<RawValue>,
    pub method: String,
    /// As JSON, still within the frame's own buffer.
    pub params: Utf8Bytes,
    pub traceparent: Option<String>,
}

pub enum BadFrame {
    NotJson,
    /// With the response that says so.
    NotRequest(String),
}

impl Request {
    /// Fields are read one at a time, so that a fault in any other is answered under the id.
    pub fn parse(frame: &Utf8Bytes) -> Result<Self, BadFrame> {
        #[derive(Default, Deserialize)]
        struct Fields<'a> {
            #[serde(borrow)]
            r#type: Option<&'a RawValue>,
            id: Option<&'a RawValue>,
            method: Option<&'a RawValue>,
            params: Option<&'a RawValue>,
            traceparent: Option<&'a RawValue>,
        }
        let fields = match serde_json::from_str::<Fields<'_>>(frame) {
            Ok(fields) if frame.trim_start().starts_with('{') => fields,
            // The first error's kind does not tell: a long array fails as a syntax error.
            Err(_) if serde_json::from_str::<&RawValue>(frame).is_err() => {
                return Err(BadFrame::NotJson);
            }
            _ => Fields::default(),
        };
        let text = |field: Option<&RawValue>| {
            let text: String = serde_json::from_str(field?.get()).ok()?;
            (!text.is_empty()).then_some(text)
        };
        let is_text = |id: &&RawValue| id.get().starts_with('"') && id.get() != "\"\"";
        let id = (fields.id.filter(is_text)).filter(|id| id.get().len() <= MAX_ID_BYTES);
        let refuse = |problem: &str| {
            let error = ErrorShape::invalid(format!("invalid request frame: {problem}"));
            let id = id.unwrap_or_else(|| serde_json::from_str("\"invalid\"").expect("it is JSON"));
            Err(BadFrame::NotRequest(response(id, Err(error.into()))))
        };
        if fields.id.is_some_and(|id| id.get().len() > MAX_ID_BYTES) {
            return refuse(&format!("the id may have at most {MAX_ID_BYTES} bytes"));
        }
        let (Some(id), Some("req"), Some(method)) =
            (id, text(fields.r#type).as_deref(), text(fields.method))
        else {
            return refuse("it needs type \"req\", and an id and a method that are text");
        };
        if let Some(problem) = excess_in(frame) {
            return refuse(&problem);
        }
        let params = match fields.params {
            Some(params) => {
                let within_frame = AsRef::<Bytes>::as_ref(frame).slice_ref(params.get().as_bytes());
                within_frame.try_into().expect("it was text")
            }
            None => Utf8Bytes::from_static("{}"),
        };
        Ok(Self {
            id: id.to_owned(),
            method,
            params,
            traceparent: text(fields.traceparent),
        })
    }
}

/// serde_json counts no depth in what it skips or keeps as text.
fn excess_in(valid_json: &str) -> Option<String> {
    let mut values = 1;
    let (mut bytes, mut depth, mut is_in_string) = (valid_json.bytes(), 0, false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            _ if is_in_string => {}
            b'[' | b'{' if depth == MAX_JSON_DEPTH => {
                return Some(format!("JSON may be nested at most {MAX_JSON_DEPTH} deep"));
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b',' => values += 1,
            _ => {}
        }
    }
    (values > MAX_JSON_VALUES).then(|| format!("JSON may hold at most {MAX_JSON_VALUES} values"))
}

pub fn response(id: &RawValue, answer: Answer) -> String {
    match answer {
        Ok(payload) => {
            // The payload's own buffer becomes the frame, because it may be very large.
            let head = format!(r#"{{"type":"res","id":{id},"ok":true,"payload":"#);
            let mut frame = String::from(Box::<str>::from(payload));
            frame.reserve_exact(head.len() + 1);
            frame.insert_str(0, &head);
            frame + "}"
        }
        Err(failure) => {
            let error = serde_json::json!(failure.error);
            let payload = failure.payload.as_ref();
            let payload = payload.map_or_else(String::new, |it| format!(r#","payload":{it}"#));
            format!(r#"{{"type":"res","id":{id},"ok":false,"error":{error}{payload}}}"#)
        }
    }
}

/// An event, serialised once for all its receivers. The closing brace is left off, so that each can add its `seq`.
#[derive(Clone)]
pub struct EventFrame(Arc<SharedFrame>);

struct SharedFrame {
    json: String,
    tallied: OnceLock<Tallied>,
}

impl EventFrame {
    pub fn new(event: &WireEvent<'_>) -> Self {
        #[derive(Serialize)]
        #[serde(tag = "type", rename = "event")]
        struct Frame<'a> {
            #[serde(flatten)]
            event: &'a WireEvent<'a>,
        }
        let mut json = serde_json::to_string(&Frame { event }).expect("all keys are strings");
        json.pop();
        let tallied = OnceLock::new();
        Self(Arc::new(SharedFrame { json, tallied }))
    }

    pub fn bytes(&self) -> usize {
        self.0.json.len()
    }

    /// Counts the frame once, however many receivers it has. They are all of one tenant.
    pub fn count_in(&self, tally: &Arc<TenantTally>) {
        (self.0.tallied).get_or_init(|| tally.add(self.bytes()));
    }

    pub fn numbered(&self, seq: u64) -> String {
        [self.0.json.as_str(), ",\"seq\":", &seq.to_string(), "}"].concat()
    }

    /// The same as [`Self::numbered`], without a copy.
    pub fn numbered_parts(self, seq: u64) -> [Bytes; 2] {
        [Bytes::from_owner(self), format!(",\"seq\":{seq}}}").into()]
    }

    pub fn unnumbered(&self) -> String {
        [self.0.json.as_str(), "}"].concat()
    }
}

impl AsRef<[u8]> for EventFrame {
    fn as_ref(&self) -> &[u8] {
        self.0.json.as_bytes()
    }
}
