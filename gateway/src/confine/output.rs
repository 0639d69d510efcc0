//! A child's output, as text.

use tokio::io::{AsyncRead, AsyncReadExt};

const CHUNK_BYTES: usize = 16 * 1024;

pub async fn copy_output(mut pipe: impl AsyncRead + Unpin, mut on_output: impl FnMut(&str)) {
    let mut decoder = encoding_rs::UTF_8.new_decoder();
    let mut bytes = vec![0; CHUNK_BYTES];
    // An invalid byte becomes U+FFFD, which takes three bytes.
    let mut text = String::with_capacity(4 * CHUNK_BYTES);
    loop {
        let count = pipe.read(&mut bytes).await.unwrap_or(0);
        let _ = decoder.decode_to_string(&bytes[..count], &mut text, count == 0);
        on_output(&text);
        text.clear();
        if count == 0 {
            return;
        }
    }
}
