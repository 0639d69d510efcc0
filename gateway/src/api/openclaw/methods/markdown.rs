//! Rendering Markdown for clients that have no parser of their own.

use super::declaration::{Call, Payload, Text};
use crate::domain::Result;
use crate::transcript::{highlight, markdown};

const MAX_TEXTS: usize = 200;
const MAX_BYTES: usize = 1024 * 1024;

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
    let bytes = texts.iter().map(String::len).sum();
    if texts.len() > MAX_TEXTS || bytes > MAX_BYTES {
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
    let (rendering, tenant) = (&call.service.rendering, &call.caller.tenant);
    Ok(object! { rendered: rendering.render(tenant, bytes, render_all).await? })
}

pub async fn highlight(call: Call<'_>, params: HighlightParams) -> Result<impl Payload> {
    let work = move || highlight::highlight(&params.language, &params.code);
    let (rendering, tenant) = (&call.service.rendering, &call.caller.tenant);
    Ok(object! { stretches: rendering.highlight(tenant, work).await? })
}
