//! The requests for approval that wait in the session, and the short commands that answer them.

use serde_json::Value;

use super::view::View;

const SHORT_COMMANDS: [(&str, &str); 3] = [
    ("/allow", "allow-once"),
    ("/always", "allow-always"),
    ("/deny", "deny"),
];

pub struct Approvals {
    /// Oldest first. Only the first is on the screen, so that an answer is to what was shown last.
    waiting: Vec<Value>,
    shown_id: Option<String>,
    /// Piped lines were written before the request was known, so they must name it.
    takes_short_commands: bool,
}

impl Approvals {
    pub fn new(takes_short_commands: bool) -> Self {
        Self {
            waiting: Vec::new(),
            shown_id: None,
            takes_short_commands,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Takes the answer to `exec.approval.list`.
    pub fn replace(&mut self, listed: &Value, view: &mut View) {
        self.waiting = listed.as_array().cloned().unwrap_or_default();
        self.show_first(view);
    }

    pub fn add(&mut self, requested: &Value, view: &mut View) {
        if self.waiting.iter().all(|it| it["id"] != requested["id"]) {
            self.waiting.push(requested.clone());
            self.show_first(view);
        }
    }

    pub fn resolve(&mut self, resolved: &Value, view: &mut View) {
        if self.shown_id.as_deref() == resolved["id"].as_str() {
            let outcome = resolved["reason"]
                .as_str()
                .or(resolved["decision"].as_str());
            view.notice(format!("approval: {}", outcome.unwrap_or("resolved")));
        }
        self.waiting.retain(|it| it["id"] != resolved["id"]);
        self.show_first(view);
    }

    /// Spells out a short command, and leaves any other line as it is.
    pub fn expand(&self, line: String) -> String {
        let mut commands = SHORT_COMMANDS.iter().filter(|_| self.takes_short_commands);
        match (
            commands.find(|(short, _)| line.trim().eq_ignore_ascii_case(short)),
            &self.shown_id,
        ) {
            (Some((_, decision)), Some(id)) => format!("/approve {id} {decision}"),
            (Some(_), None) => "/approve".to_owned(),
            (None, _) => line,
        }
    }

    fn show_first(&mut self, view: &mut View) {
        let id = self.waiting.first().and_then(|it| it["id"].as_str());
        if self.shown_id.as_deref() == id {
            return;
        }
        self.shown_id = id.map(str::to_owned);
        let Some(id) = id else { return };
        let request = &self.waiting[0]["request"];
        let text = |name: &str| request[name].as_str().unwrap_or_default();
        let host = text("host")
            .strip_prefix("ssh:")
            .map(|host| format!(" on {host}"));
        let background = if request["background"] == true {
            " in the background"
        } else {
            ""
        };
        // Each line is marked, so that a command cannot imitate the chat around it.
        let call = text("command").replace('\n', "\n  | ");
        view.paragraph(
            "approval needed",
            &format!(
                "to run this{}{background}\n  | {call}",
                host.unwrap_or_default()
            ),
        );
        view.notice(match self.takes_short_commands {
            true => "answer with /allow, /always or /deny".to_owned(),
            false => format!("answer with /approve {id} allow-once, allow-always or deny"),
        });
    }
}
