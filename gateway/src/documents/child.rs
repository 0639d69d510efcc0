//! The process that parses one document, which it gets on standard input.
//!
//! It prints nothing for a file of another kind. Otherwise it prints the line [`IS_DOCUMENT`], and
//! then a line with the `Error`, or an empty line and the text.

use std::io::{self, Read, Write};

use claw_documents::{Error, Kind};

use super::limits;

pub const COMMAND: &str = "parse-document";

pub const IS_DOCUMENT: &str = "document";

/// The exit status of a Rust program that panicked.
pub const PANICKED: i32 = 101;

pub fn run() -> io::Result<()> {
    limits::apply()?;
    #[cfg(target_os = "linux")]
    super::confine::apply();
    // A panic's message may quote the document.
    std::panic::set_hook(Box::new(|_| {}));

    let mut content = Vec::new();
    let received = io::stdin().read_to_end(&mut content);
    content.shrink_to_fit();
    let is_whole = match received {
        Err(error) if error.kind() != io::ErrorKind::OutOfMemory => return Err(error),
        other => other.is_ok(),
    };
    let Some(kind) = Kind::of(&content) else {
        return Ok(());
    };
    // This goes first, so that the gateway knows it even if parsing ends this process.
    let mut stdout = io::stdout().lock();
    writeln!(stdout, "{IS_DOCUMENT}")?;
    stdout.flush()?;
    let text = if is_whole {
        claw_documents::text(kind, content)
    } else {
        Err(Error::TooMuchMemory)
    };
    match text {
        Ok(text) => write!(stdout, "\n{text}"),
        Err(error) => writeln!(stdout, "{}", <&str>::from(error)),
    }?;
    stdout.flush()
}
