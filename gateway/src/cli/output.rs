//! What the commands print.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        // A reader such as `head` has closed the pipe, which is not an error.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

/// Drawn only on a terminal. `counts` is what follows the bar.
pub fn progress_bar(counts: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{spinner}} {{wide_bar}} {counts}"))
        .expect("a valid template");
    let bar = ProgressBar::new(0)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
