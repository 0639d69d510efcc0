//! A provider's server, for tests that need more of one than scripted answers: its own paths, what it
//! tells about its models, and refusals that the gateway cannot know of beforehand.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use serde_json::Value;

use super::ADDRESS;
use crate::unique;

static SERVERS: LazyLock<Mutex<HashMap<String, Arc<Mutex<State>>>>> = LazyLock::new(Mutex::default);

type Page = Box<dyn Fn(&Value) -> Value + Send>;
type Rule = Box<dyn Fn(&Value) -> Option<(u16, Value)> + Send>;

#[derive(Default)]
pub(super) struct State {
    /// The paths at which the model answers.
    pub paths: Vec<String>,
    pub pages: HashMap<String, Page>,
    pub rules: Vec<Rule>,
    pub refusals: usize,
}

pub struct Server {
    name: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    /// Its model answers at these paths, and at no other.
    pub fn serving(paths: &[&str]) -> Self {
        let paths = paths.iter().map(|&path| path.to_owned()).collect();
        let state = Arc::new(Mutex::new(State {
            paths,
            ..State::default()
        }));
        let name = unique("server");
        SERVERS.lock().insert(name.clone(), state.clone());
        Self { name, state }
    }

    pub fn chat() -> Self {
        Self::serving(&["/v1/chat/completions"])
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{}{path}", *ADDRESS, self.name)
    }

    /// Answers `request`, such as `GET /props`, with what `page` makes of its body.
    pub fn answering(self, request: &str, page: impl Fn(&Value) -> Value + Send + 'static) -> Self {
        self.state
            .lock()
            .pages
            .insert(request.into(), Box::new(page));
        self
    }

    /// Refuses each request to the model for which `rule` gives a status and a body. No script sees it.
    pub fn refusing(self, rule: impl Fn(&Value) -> Option<(u16, Value)> + Send + 'static) -> Self {
        self.state.lock().rules.push(Box::new(rule));
        self
    }

    pub fn refusals(&self) -> usize {
        self.state.lock().refusals
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        SERVERS.lock().remove(&self.name);
    }
}

pub(super) fn named(name: &str) -> Option<Arc<Mutex<State>>> {
    SERVERS.lock().get(name).cloned()
}
