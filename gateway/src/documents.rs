//! Turns a document into text in a child process, so that a parser's failure costs only that file.

pub mod child;
#[cfg(target_os = "linux")]
mod confine;
mod limits;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};

use claw_documents::{Error, MAX_TEXT_BYTES};
use nix::sys::signal::Signal;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::confine::own_program;

/// What one child may take.
pub const MEMORY_BYTES: usize = limits::MEMORY_BYTES;

/// Room for the lines before the text, and for the child's complaint.
const LINE_BYTES: usize = 1024;

pub struct Document {
    /// The error is a sentence for the user.
    pub text: Result<String, String>,
}

/// Whether a file that starts so is worth a call to [`read`].
pub fn may_be_document(start: &[u8]) -> bool {
    claw_documents::may_be_document(start)
}

/// `None` is a file of another kind, such as a plain zip. An error is never the file's fault.
/// Dropping the future kills the child.
pub async fn read(content: Vec<u8>) -> io::Result<Option<Document>> {
    let mut child = Command::from(own_program(child::COMMAND)?)
        // A terminal's Ctrl-C must not end it while the gateway drains.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut stdin = child.stdin.take().expect("it is piped");
    let stdout = child.stdout.take().expect("it is piped");
    let stderr = child.stderr.take().expect("it is piped");
    let (mut answer, mut complaint) = (Vec::new(), Vec::new());
    let exchange = async {
        let (_, answered, complained) = tokio::join!(
            // If the child stops reading, its exit status says why.
            async move { stdin.write_all(&content).await },
            read_at_most(stdout, MAX_TEXT_BYTES + LINE_BYTES, &mut answer),
            read_at_most(stderr, LINE_BYTES, &mut complaint),
        );
        answered.and(complained)?;
        child.wait().await
    };
    let failure = match tokio::time::timeout(limits::TIME, exchange).await {
        Ok(status) => failure(status?, &String::from_utf8_lossy(&complaint))?,
        Err(_) => {
            // This waits, so that the memory is free when the caller gives its share back.
            child.kill().await?;
            Some(Error::TookTooLong)
        }
    };
    if take_line(&mut answer).as_deref() != Some(child::IS_DOCUMENT) {
        return match failure {
            // Telling the kind is quick, so the machine is too busy.
            Some(Error::TookTooLong) => Err(io::ErrorKind::TimedOut.into()),
            _ => Ok(None),
        };
    }
    let text = failure.map_or_else(|| text_of(answer), Err);
    Ok(Some(Document {
        text: text.map_err(|error| error.to_string()),
    }))
}

async fn read_at_most(
    pipe: impl AsyncRead + Unpin,
    bytes: usize,
    into: &mut Vec<u8>,
) -> io::Result<usize> {
    pipe.take(bytes as u64).read_to_end(into).await
}

/// What the file did to the child, if it did not end well.
fn failure(status: ExitStatus, complaint: &str) -> io::Result<Option<Error>> {
    let signal = status.signal().and_then(|it| Signal::try_from(it).ok());
    Ok(Some(match (status.code(), signal) {
        (Some(0), _) => return Ok(None),
        (Some(child::PANICKED), _) => Error::Damaged,
        (_, Some(Signal::SIGXCPU | Signal::SIGALRM)) => Error::TookTooLong,
        // The kernel does this when the pod is out of memory.
        (_, Some(Signal::SIGKILL)) => Error::TooMuchMemory,
        // Rust aborts on a full stack too, so only its message tells the two apart.
        (_, Some(Signal::SIGABRT)) if complaint.contains("memory allocation") => {
            Error::TooMuchMemory
        }
        (
            _,
            Some(
                Signal::SIGABRT
                | Signal::SIGSEGV
                | Signal::SIGBUS
                | Signal::SIGILL
                | Signal::SIGTRAP,
            ),
        ) => Error::Damaged,
        _ => {
            let complaint = complaint.trim();
            return Err(io::Error::other(format!(
                "the document reader ended with {status}: {complaint}"
            )));
        }
    }))
}

fn text_of(mut answer: Vec<u8>) -> Result<String, Error> {
    match take_line(&mut answer).ok_or(Error::Damaged)?.as_str() {
        "" => {
            answer.shrink_to_fit();
            String::from_utf8(answer).map_err(|_| Error::Damaged)
        }
        error => Err(error.parse().unwrap_or(Error::Damaged)),
    }
}

fn take_line(answer: &mut Vec<u8>) -> Option<String> {
    let end = answer.iter().position(|byte| *byte == b'\n')?;
    let line = String::from_utf8_lossy(&answer[..end]).into_owned();
    answer.drain(..=end);
    Some(line)
}
