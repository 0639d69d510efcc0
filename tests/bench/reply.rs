//! What one connection has seen of a run: each event is checked against the script, and timed.

use std::{borrow::Cow, sync::Arc, time::Instant};

use anyhow::{Context, Result, ensure};
use claw_tests::text_of;
use serde::Deserialize;
use serde_json::Value;

use crate::script::{CHUNK_BYTES, Script};

/// The payload of a `chat` event.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Chat<'a> {
    #[serde(borrow)]
    run_id: Cow<'a, str>,
    #[serde(borrow)]
    state: Cow<'a, str>,
    #[serde(borrow)]
    delta_text: Cow<'a, str>,
    replace: bool,
    message: Value,
    error_message: Value,
}

pub struct Reply {
    pub script: Arc<Script>,
    /// When each chunk came.
    pub arrivals: Vec<Instant>,
    length: usize,
    /// The last event's state, and its error.
    ending: Option<(String, Value)>,
}

impl Reply {
    pub fn new(script: &Arc<Script>) -> Self {
        Self {
            script: script.clone(),
            arrivals: Vec::with_capacity(script.chunks()),
            length: 0,
            ending: None,
        }
    }

    /// Whether the run goes on, and has yet to bring this many chunks.
    pub fn awaits(&self, chunks: usize) -> bool {
        self.ending.is_none() && self.arrivals.len() < chunks
    }

    /// For an event that has just come.
    pub fn take(&mut self, event: Chat<'_>) -> Result<()> {
        let at = Instant::now();
        if event.run_id != self.script.id {
            return Ok(());
        }
        match &*event.state {
            "error" => {}
            _ if event.message.is_object() => self.place(0, &text_of(&event.message))?,
            _ if event.replace => self.place(0, &event.delta_text)?,
            _ => self.place(self.length, &event.delta_text)?,
        }
        let chunks = (self.length + 1) / CHUNK_BYTES;
        self.arrivals.resize(chunks.max(self.arrivals.len()), at);
        if matches!(&*event.state, "final" | "aborted" | "error") {
            self.ending = Some((event.state.into(), event.error_message));
        }
        Ok(())
    }

    fn place(&mut self, offset: usize, text: &str) -> Result<()> {
        let is_right = self.script.text()[offset..].starts_with(text);
        ensure!(is_right, "wrong text from byte {offset}: {text:.80}");
        self.length = offset + text.len();
        Ok(())
    }

    pub fn check_ending(&self, expected: &str) -> Result<()> {
        let (state, cause) = self.ending.as_ref().context("the run has not ended")?;
        ensure!(
            state == expected,
            "a run ended as {state}, not as {expected}: {cause}"
        );
        let (length, whole) = (self.length, self.script.text().trim_end().len());
        ensure!(
            expected != "final" || length >= whole,
            "a reply had {length} of {whole} bytes"
        );
        Ok(())
    }
}
