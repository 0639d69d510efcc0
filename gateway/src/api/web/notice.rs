//! A page with one message and one link, for the steps of a sign-in that the chat page does not draw.

use ammonia::clean_text;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};

const POLICY: &str =
    "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn notice(
    status: StatusCode,
    title: &str,
    text: &str,
    (label, link): (&str, &str),
) -> Response {
    let [title, text, label, link] = [title, text, label, link].map(clean_text);
    let page = format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title}</title>
<link rel="icon" href="/assets/icon.svg">
<link rel="stylesheet" href="/assets/styles/base.css">
<link rel="stylesheet" href="/assets/styles/layout.css">
<main class="sign-in-screen">
<img src="/assets/icon.svg" alt="" width="52" height="52">
<h1>{title}</h1>
<p>{text}</p>
<a href="{link}">{label}</a>
</main>
</html>
"#
    );
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (status, headers, Html(page)).into_response()
}
