//! Turns events and history into text, and shows a message only once even if it arrives in both.

use std::collections::HashSet;

use serde_json::Value;
use tokio::sync::mpsc;

use super::messages::Output;

pub enum Ending {
    Final,
    Aborted,
    Failed(String),
}

pub struct View {
    output: mpsc::UnboundedSender<Output>,
    /// The ids of messages, and the idempotency keys of inputs, that are on the screen.
    shown: HashSet<String>,
    ended_runs: HashSet<String>,
    reply: Option<Reply>,
}

struct Reply {
    run: String,
    text: String,
    /// False once something else has been printed below it.
    is_last: bool,
    /// The message is complete, so different text from its run is a new one and not a restart.
    is_stored: bool,
}

impl View {
    pub fn new(output: mpsc::UnboundedSender<Output>) -> Self {
        Self {
            output,
            shown: HashSet::new(),
            ended_runs: HashSet::new(),
            reply: None,
        }
    }

    pub fn notice(&self, text: impl Into<String>) {
        let _ = self.output.send(Output::Notice(text.into()));
    }

    pub fn has_ended(&self, run: &str) -> bool {
        self.ended_runs.contains(run)
    }

    /// Whether a stored message has been shown, by itself or as its run's reply.
    pub fn has_shown(&self, message: &Value) -> bool {
        let key = message["idempotencyKey"].as_str();
        self.shown.contains(id_of(message))
            || key.is_some_and(|key| self.shown.contains(key))
            || (message["role"] == "assistant"
                && (self.has_ended(&run_of(message)) || self.has_ended(&note_run(message))))
    }

    pub fn own_input(&mut self, run: &str, text: &str) {
        self.shown.insert(format!("{run}:user"));
        self.paragraph("you", text);
    }

    pub fn stored(&mut self, message: &Value) {
        if self.has_shown(message) {
            return;
        }
        self.shown.insert(id_of(message).to_owned());
        match message["role"].as_str() {
            Some("user") => self.paragraph("you", &text_of(message)),
            Some("system") => self.paragraph("system", &text_of(message)),
            Some("assistant") => self.stored_reply(&run_of(message), &text_of(message)),
            _ => {}
        }
    }

    fn stored_reply(&mut self, run: &str, text: &str) {
        if (self.reply.as_ref()).is_some_and(|reply| reply.run == run && reply.is_stored) {
            self.close_paragraph();
            self.reply = None;
        }
        // After steering, the text on the screen has the run's earlier answers ahead of this one.
        let is_shown = |reply: &Reply| reply.run == run && reply.text.ends_with(text);
        if !self.reply.as_ref().is_some_and(is_shown) {
            self.stream(run, text, false);
        }
        if let Some(reply) = self.reply.as_mut().filter(|reply| is_shown(reply)) {
            reply.is_stored = true;
        }
    }

    /// Shows a run's whole text so far. Text that is only a prefix of what is shown is ignored,
    /// unless it `replaces` that.
    pub fn stream(&mut self, run: &str, text: &str, replaces: bool) {
        if self.has_ended(run) {
            return;
        }
        let mut rest = text;
        match self.reply.as_ref().filter(|reply| reply.run == run) {
            Some(reply) if reply.text == text => return,
            Some(reply) if text.starts_with(&reply.text) => rest = &text[reply.text.len()..],
            Some(reply) if reply.text.starts_with(text) && !replaces => return,
            Some(_) => {
                self.close_paragraph();
                if self.reply.take().is_some_and(|reply| !reply.is_stored) {
                    self.notice("the reply starts again");
                }
            }
            None if text.is_empty() => {}
            None => self.close_paragraph(),
        }
        if rest.is_empty() {
            return;
        }
        if !self.reply.as_ref().is_some_and(|reply| reply.is_last) {
            self.print("assistant: ".into());
        }
        self.print(rest.into());
        self.reply = Some(Reply {
            run: run.into(),
            text: text.into(),
            is_last: true,
            is_stored: false,
        });
    }

    pub fn end(&mut self, run: &str, ending: &Ending) {
        if !self.ended_runs.insert(run.into()) {
            return;
        }
        if self.reply.as_ref().is_some_and(|reply| reply.run == run) {
            self.close_paragraph();
            self.reply = None;
        }
        match ending {
            Ending::Final => {}
            Ending::Aborted => self.notice("aborted"),
            Ending::Failed(why) => self.notice(format!("error: {why}")),
        }
    }

    pub fn close_paragraph(&mut self) {
        if let Some(reply) = self.reply.as_mut().filter(|reply| reply.is_last) {
            reply.is_last = false;
            self.print("\n".into());
        }
    }

    pub fn paragraph(&mut self, speaker: &str, text: &str) {
        self.close_paragraph();
        self.print(format!("{speaker}: {text}\n"));
    }

    fn print(&self, text: String) {
        let _ = self.output.send(Output::Text(text));
    }
}

pub fn id_of(message: &Value) -> &str {
    message["__openclaw"]["id"].as_str().unwrap_or_default()
}

/// The run under which an assistant's message is sent live. A note has one made from its id.
pub fn run_of(message: &Value) -> String {
    let run = message["__openclaw"]["runId"].as_str();
    run.map_or_else(|| note_run(message), Into::into)
}

/// What a run sends with the `message` tool also comes live as a note.
fn note_run(message: &Value) -> String {
    format!("inject-{}", id_of(message))
}

pub fn text_of(message: &Value) -> String {
    match &message["content"] {
        Value::Array(blocks) => blocks.iter().fold(String::new(), |text, block| {
            let file = |field| block["attachment"][field].as_str();
            match file("label").zip(file("url")) {
                Some((label, url)) => format!("{text}\n[File: {label}, at {url}]"),
                None => text + block["text"].as_str().unwrap_or_default(),
            }
        }),
        content => content.as_str().unwrap_or_default().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn screen(act: impl FnOnce(&mut View)) -> String {
        let (output, mut shown) = mpsc::unbounded_channel();
        act(&mut View::new(output));
        std::iter::from_fn(|| shown.try_recv().ok())
            .map(|output| match output {
                Output::Text(text) => text,
                Output::Notice(text) => format!("[{text}]"),
            })
            .collect()
    }

    #[test]
    fn a_reply_that_arrives_live_and_from_history_is_shown_once() {
        let stored = json!({"role": "assistant", "content": "Hello", "__openclaw": {"id": "m", "runId": "r"}});
        let shown = screen(|view| {
            view.stream("r", "He", false);
            view.stored(&stored);
            view.stream("r", "Hel", false);
            view.end("r", &Ending::Final);
            view.stream("r", "Hello", false);
            view.end("r", &Ending::Final);
        });
        assert_eq!(shown, "assistant: Hello\n");
    }

    #[test]
    fn a_remark_that_follows_a_steered_answer_is_shown_once() {
        let stored = json!({"role": "assistant", "content": "Let me see", "__openclaw": {"id": "m", "runId": "r"}});
        let shown = screen(|view| {
            view.stream("r", "One\n\nLet me see", false);
            view.stored(&stored);
        });
        assert_eq!(shown, "assistant: One\n\nLet me see");
    }

    #[test]
    fn a_replaced_reply_starts_again_and_an_interrupted_one_goes_on() {
        let shown = screen(|view| {
            view.stream("r", "First", false);
            view.stream("r", "", true);
            view.stream("r", "Second", false);
            view.own_input("next", "hi");
            view.stream("r", "Second try", false);
            view.end("r", &Ending::Aborted);
        });
        let expected = "assistant: First\n[the reply starts again]\
            assistant: Second\nyou: hi\nassistant:  try\n[aborted]";
        assert_eq!(shown, expected);
    }
}
