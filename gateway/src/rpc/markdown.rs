//! Rendering Markdown for clients that have no parser of their own.

use claw_protocol::{ErrorCode, ErrorShape};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

use super::{Answer, Call, ok};
use crate::transcript::markdown;

const MAX_TEXTS: usize = 200;
const MAX_BYTES: usize = 1024 * 1024;

/// Each render can hold a hundred times its text, so only a few run at once.
static RENDERS: Semaphore = Semaphore::const_new(2);

pub async fn render(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    struct Params {
        texts: Vec<String>,
        #[serde(default)]
        streaming: bool,
    }
    let Params { texts, streaming } = call.params("")?;
    if texts.len() > MAX_TEXTS || texts.iter().map(String::len).sum::<usize>() > MAX_BYTES {
        let problem = format!("texts: must be at most {MAX_TEXTS}, of {MAX_BYTES} bytes in all");
        return Err(call.invalid(&problem).into());
    }
    let render_one = move |text: &String| {
        if !streaming {
            return json!({"html": markdown::to_html(text)});
        }
        let (settled, tail) = markdown::split_unfinished(text);
        json!({"html": markdown::to_html(settled), "tail": tail, "tailHtml": markdown::to_html(tail)})
    };
    let permit = RENDERS.acquire().await;
    let rendering = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        Vec::from_iter(texts.iter().map(render_one))
    });
    let rendered = rendering
        .await
        .map_err(|_| ErrorShape::new(ErrorCode::Unavailable, "the text could not be rendered"))?;
    ok(json!({"rendered": rendered}))
}
