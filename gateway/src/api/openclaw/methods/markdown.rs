//! Rendering Markdown for clients that have no parser of their own.

use tokio::sync::Semaphore;

use super::declaration::{Call, Payload, Text};
use crate::domain::{Error, Result};
use crate::transcript::{highlight, markdown};

const MAX_TEXTS: usize = 200;
const MAX_BYTES: usize = 1024 * 1024;

/// Each render can hold a hundred times its text, so only a few run at once.
static RENDERS: Semaphore = Semaphore::const_new(2);
/// Highlighting has its own limit, because it is slower and a reply can be read without it.
static HIGHLIGHTS: Semaphore = Semaphore::const_new(1);

params! {
    struct RenderParams {
        texts: Vec<String>,
        #[serde(default)]
        streaming: bool,
    }

    struct HighlightParams {
        language: Text<0, 64>,
        code: Text<0, 100_000>,
    }
}

pub async fn render(call: Call<'_>, params: RenderParams) -> Result<impl Payload> {
    let (texts, streaming) = (params.texts, params.streaming);
    if texts.len() > MAX_TEXTS || texts.iter().map(String::len).sum::<usize>() > MAX_BYTES {
        let problem = format!("texts: must be at most {MAX_TEXTS}, of {MAX_BYTES} bytes in all");
        return Err(call.invalid(&problem));
    }
    let render_one = move |text: &String| {
        let (settled, tail) = streaming.then(|| markdown::split_unfinished(text)).unzip();
        object! {
            html: markdown::to_html(settled.unwrap_or(text)),
            ?tail: tail.map(str::to_owned),
            ?tail_html: tail.map(markdown::to_html),
        }
    };
    let render_all = move || Vec::from_iter(texts.iter().map(render_one));
    Ok(object! { rendered: off_thread(&RENDERS, render_all).await? })
}

pub async fn highlight(_: Call<'_>, params: HighlightParams) -> Result<impl Payload> {
    let work = move || highlight::highlight(&params.language, &params.code);
    Ok(object! { stretches: off_thread(&HIGHLIGHTS, work).await? })
}

async fn off_thread<T: Send + 'static>(
    permits: &'static Semaphore,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    let permit = permits.acquire().await;
    let working = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        work()
    });
    let failed = |_| Error::Failed("the text could not be rendered".to_owned());
    working.await.map_err(failed)
}
