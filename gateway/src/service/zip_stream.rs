//! Writes a ZIP file as a stream of pieces, only as fast as they are taken.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use zip::write::{SimpleFileOptions, StreamWriter};
use zip::{CompressionMethod, DateTime, ZipWriter};

use crate::domain::{Error, Result};
use crate::shares::compute;

const PIECE_BYTES: usize = 256 * 1024;
/// Less is compressed faster than a thread starts.
const IN_PLACE_BYTES: usize = 8 * 1024;
const STALL_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
struct Written(Arc<Mutex<Vec<u8>>>);

impl Write for Written {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct ZipStream {
    zip: Arc<Mutex<ZipWriter<StreamWriter<Written>>>>,
    written: Written,
    pieces: mpsc::Sender<Bytes>,
    options: SimpleFileOptions,
}

impl ZipStream {
    pub fn new(pieces: mpsc::Sender<Bytes>) -> Self {
        let (written, now) = (
            Written::default(),
            jiff::tz::TimeZone::UTC.to_datetime(jiff::Timestamp::now()),
        );
        let [month, day, hour, minute] =
            [now.month(), now.day(), now.hour(), now.minute()].map(i8::cast_unsigned);
        let now =
            DateTime::from_date_and_time(now.year().cast_unsigned(), month, day, hour, minute, 0);
        Self {
            zip: Arc::new(Mutex::new(ZipWriter::new_stream(written.clone()))),
            written,
            pieces,
            options: SimpleFileOptions::default()
                .compression_method(CompressionMethod::Deflated)
                .compression_level(Some(1))
                .last_modified_time(now.unwrap_or_default()),
        }
    }

    pub async fn start_file(&self, name: &str) -> Result<()> {
        self.zip
            .lock()
            .start_file(name, self.options)
            .map_err(failed)?;
        send(&self.written, &self.pieces).await
    }

    pub async fn write(&self, mut content: Bytes) -> Result<()> {
        while !content.is_empty() {
            let (piece, zip) = (
                content.split_to(content.len().min(PIECE_BYTES)),
                self.zip.clone(),
            );
            let is_small = piece.len() <= IN_PLACE_BYTES;
            let compress = move || zip.lock().write_all(&piece).map_err(failed);
            if is_small {
                compress()?
            } else {
                compute((), compress).await??
            }
            send(&self.written, &self.pieces).await?;
        }
        Ok(())
    }

    pub async fn finish(self) -> Result<()> {
        let zip = Arc::into_inner(self.zip).ok_or_else(|| failed("it is still being written"))?;
        compute((), move || {
            zip.into_inner().finish().map(drop).map_err(failed)
        })
        .await??;
        send(&self.written, &self.pieces).await
    }
}

async fn send(written: &Written, pieces: &mpsc::Sender<Bytes>) -> Result<()> {
    let piece = std::mem::take(&mut *written.0.lock());
    if piece.is_empty() {
        return Ok(());
    }
    let sent = pieces.send_timeout(piece.into(), STALL_LIMIT).await;
    sent.map_err(|_| Error::Invalid("the download broke off".to_owned()))
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::Failed(format!("the ZIP file cannot be written: {cause}"))
}
