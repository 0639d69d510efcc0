//! Rendering Markdown for clients that have no parser of their own.

use claw_protocol::{ErrorCode, ErrorShape};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

use super::params::Text;
use super::{Answer, Call, ok};
use crate::transcript::{highlight, markdown};

const MAX_TEXTS: usize = 200;
const MAX_BYTES: usize = 1024 * 1024;

/// Each render can hold a hundred times its text, so only a few run at once.
static RENDERS: Semaphore = Semaphore::const_new(2);
/// Apart from them, since it is slower and a reply can be read without it.
static HIGHLIGHTS: Semaphore = Semaphore::const_new(1);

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
    let rendered = off_thread(&RENDERS, move || {
        Vec::from_iter(texts.iter().map(render_one))
    });
    ok(json!({"rendered": rendered.await?}))
}

pub async fn highlight(call: Call<'_>) -> Answer {
    #[derive(Deserialize)]
    struct Params {
        language: Text<0, 64>,
        code: Text<0, 100_000>,
    }
    let Params { language, code } = call.params("")?;
    let stretches = off_thread(&HIGHLIGHTS, move || highlight::highlight(&language, &code));
    ok(json!({"stretches": stretches.await?}))
}

async fn off_thread<T: Send + 'static>(
    permits: &'static Semaphore,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, ErrorShape> {
    let permit = permits.acquire().await;
    let working = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        work()
    });
    working
        .await
        .map_err(|_| ErrorShape::new(ErrorCode::Unavailable, "the text could not be rendered"))
}
