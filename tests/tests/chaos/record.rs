//! What the clients, the model and the tools saw, which faults struck, and what the store holds.

use std::{
    collections::BTreeMap,
    time::{SystemTime, UNIX_EPOCH},
};

use serde_json::Value;

use super::schedule::Fault;

/// Only `default` has no limit on its runs, so only its sends can take the late lock.
pub const TENANTS: [&str; 3] = ["ann", "bob", "default"];

/// Every command of these needs approval.
pub const ASKED_TENANTS: [&str; 2] = ["ann", "bob"];

/// Milliseconds since 1970. Every process of a run reads the same machine's clock.
pub type Ms = i64;

pub fn now() -> Ms {
    let since = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    since.as_millis() as Ms
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub from: Ms,
    pub to: Ms,
}

impl Span {
    pub fn new(from: Ms, to: Ms) -> Self {
        Self { from, to }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.from <= other.to && other.from <= self.to
    }

    pub fn contains(self, time: Ms) -> bool {
        (self.from..=self.to).contains(&time)
    }
}

/// Tenants use the same keys, so that a mix-up has something to hit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Session {
    pub tenant: String,
    pub key: String,
}

#[derive(Debug, Default)]
pub struct Record {
    pub operations: Vec<Operation>,
    pub connections: Vec<Connection>,
    pub model_calls: Vec<ModelCall>,
    pub tool_runs: Vec<ToolRun>,
    pub answers: Vec<Answer>,
    pub files: Vec<File>,
    pub faults: Vec<Struck>,
    /// A sample text for each tenant that was shown something, and each tenant named in it.
    pub sights: BTreeMap<(String, &'static str), String>,
    /// Pods that panicked, or ended unasked.
    pub crashes: Vec<String>,
    pub runs: Vec<Run>,
    pub entries: Vec<Entry>,
}

impl Record {
    /// Every text of the workload holds the id of an operation, which starts with its tenant.
    pub fn show(&mut self, tenant: &str, json: &Value) {
        match json {
            Value::String(text) => {
                let is_named = |name: &&str| {
                    let mut places = text.match_indices(name);
                    places.any(|(at, _)| text[at + name.len()..].starts_with('.'))
                };
                for named in TENANTS.into_iter().filter(is_named) {
                    let sight = self.sights.entry((tenant.into(), named));
                    sight.or_insert_with(|| text.clone());
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.show(tenant, item)),
            Value::Object(fields) => fields.values().for_each(|field| self.show(tenant, field)),
            _ => {}
        }
    }

    /// Whether a fault of a wanted kind was in force during `span`, on `pod` or, if none is
    /// given, anywhere.
    pub fn struck(&self, span: Span, pod: Option<&str>, wanted: impl Fn(Fault) -> bool) -> bool {
        self.faults.iter().any(|struck| {
            wanted(struck.fault)
                && struck.span.overlaps(span)
                && pod.is_none_or(|it| struck.hit(it))
        })
    }
}

/// One request. A repeat has the `id` of the original.
#[derive(Clone, Debug)]
pub struct Operation {
    /// `TENANT.CLIENT.NUMBER`. It is the idempotency key, and the last word of the message.
    pub id: String,
    pub session: Session,
    pub kind: Kind,
    pub pod: String,
    pub span: Span,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Send,
    /// A send after the last fault, which must be answered in full.
    LastSend,
    Inject,
    Abort,
    Reset,
    Rewind {
        entry: String,
    },
    Read,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done(Done),
    Retryable,
    Refused(String),
    /// No answer came, so it may or may not have taken effect.
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Done {
    /// A send was taken as new.
    pub started: bool,
    /// The runs that an abort promised to end.
    pub aborted: Vec<String>,
    /// The ids and texts of the replies in a page of history.
    pub replies: Vec<(String, String)>,
}

impl Operation {
    pub fn done(&self) -> Option<&Done> {
        match &self.outcome {
            Outcome::Done(done) => Some(done),
            _ => None,
        }
    }

    pub fn is_send(&self) -> bool {
        matches!(self.kind, Kind::Send | Kind::LastSend)
    }
}

/// It follows all of its tenant's sessions.
#[derive(Debug, Default)]
pub struct Connection {
    pub tenant: String,
    pub pod: String,
    pub opened: Ms,
    pub closed: Option<Ms>,
    /// The client did not ask for the close.
    pub dropped: bool,
    pub endings: Vec<Ending>,
}

#[derive(Clone, Debug)]
pub struct Ending {
    pub run: String,
    pub state: String,
    pub text: String,
    pub at: Ms,
}

#[derive(Clone, Debug, Default)]
pub struct ModelCall {
    /// Its answer says `#NUMBER`, and its tool calls are `call_NUMBER_*`.
    pub number: usize,
    /// The operation that is the last input in its prompt.
    pub input: String,
    pub pod: String,
    pub span: Span,
    /// The gateway hung up first.
    pub abandoned: bool,
    /// A provider's fault struck it.
    pub failed: bool,
}

#[derive(Clone, Debug)]
pub struct ToolRun {
    pub id: String,
    pub model_call: usize,
    pub at: Ms,
}

/// One try at answering a request for approval.
#[derive(Clone, Debug)]
pub struct Answer {
    pub call: String,
    pub allows: bool,
    pub sent: Ms,
    pub is_acknowledged: bool,
}

/// A workspace file. Its path and its text are both the id of the call that wrote it.
#[derive(Clone, Debug)]
pub struct File {
    pub tenant: String,
    pub path: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Struck {
    pub fault: Fault,
    /// `None` if it was not aimed at one pod.
    pub pod: Option<String>,
    pub span: Span,
}

impl Struck {
    pub fn hit(&self, pod: &str) -> bool {
        self.pod.as_ref().is_none_or(|hit| hit == pod)
    }
}

/// A stored run of a send, or of an inject that found its session idle.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub id: String,
    pub session: Session,
    /// Rises in the order accepted.
    pub place: i64,
    pub input_entry: String,
    pub resumes: i64,
    pub accepted: Ms,
    /// `None` if it never had the turn.
    pub started: Option<Ms>,
    pub ended: Option<Ms>,
    pub state: String,
    /// The cause of an abort, or the message of an error.
    pub cause: String,
    pub answers: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub id: String,
    pub session: Session,
    pub parent: Option<String>,
    pub active: bool,
    pub at: Ms,
    pub run: Option<String>,
    pub text: String,
    /// The operation that it is the message of.
    pub input: Option<String>,
    /// The model call that it is the whole answer to.
    pub model_call: Option<usize>,
    pub tool_calls: Vec<String>,
    /// The tool call that it reports as done.
    pub succeeded: Option<String>,
}
