//! Refuses every command, on a system for which there is no supervisor.

use std::io;

use super::job::{Ending, Report};

const REASON: &str = "it was not run, because the sandbox needs Linux on x86-64";

pub fn supervise() -> io::Result<()> {
    let report = Report::Ended(Ending::Failed(REASON.to_owned()));
    println!("{}", serde_json::to_string(&report)?);
    Ok(())
}
