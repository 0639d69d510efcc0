//! The chat page: the files of `web/`, embedded, and the headers that confine them.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use include_dir::{Dir, include_dir};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use xxhash_rust::xxh3::xxh3_64;

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/web");

/// Only the page's own files run or load, and only its `markdown` policy turns text into elements.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types markdown";

/// Where a browser on this machine finds the page. A fragment is never sent, so no log gets the token.
pub fn page_link(mut address: SocketAddr, token: Option<&str>) -> String {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    let fragment =
        token.map(|token| format!("#token={}", utf8_percent_encode(token, NON_ALPHANUMERIC)));
    format!("http://{address}/{}", fragment.unwrap_or_default())
}

pub fn index(request: &HeaderMap) -> Response {
    file("index.html", request)
}

pub async fn asset(Path(path): Path<String>, request: HeaderMap) -> Response {
    file(&format!("assets/{path}"), &request)
}

fn file(path: &str, request: &HeaderMap) -> Response {
    let (Some(file), Some(content_type)) = (FILES.get_file(path), content_type(path)) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let tag = format!("\"{:x}\"", xxh3_64(file.contents()));
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        // The browser asks each time, so an upgrade shows at the next load.
        (header::CACHE_CONTROL, "no-cache"),
        (header::ETAG, &tag),
    ];
    // A proxy that compresses the file sends the tag back with a prefix.
    let known = request.get(header::IF_NONE_MATCH);
    if known.is_some_and(|known| known.as_bytes().ends_with(tag.as_bytes())) {
        return (StatusCode::NOT_MODIFIED, headers).into_response();
    }
    (headers, file.contents()).into_response()
}

fn content_type(path: &str) -> Option<&'static str> {
    match path.rsplit_once('.')?.1 {
        "html" => Some("text/html; charset=utf-8"),
        "js" => Some("text/javascript; charset=utf-8"),
        "css" => Some("text/css; charset=utf-8"),
        "svg" => Some("image/svg+xml"),
        _ => None,
    }
}
