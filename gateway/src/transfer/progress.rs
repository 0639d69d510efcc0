//! Prints lines above the progress bar.

use indicatif::ProgressBar;

use crate::transcript::printable;

pub fn report(progress: &ProgressBar, line: &str) {
    progress.suspend(|| eprintln!("{}", printable(line)));
}

pub fn warn(progress: &ProgressBar, warning: &str) {
    report(progress, &format!("warning: {warning}"));
}
