//! What the model is to say in one run, and what it noted while it did.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, LazyLock, Weak},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::SetOnce;

/// Chunks have one width, so the length of a text says how many have arrived.
pub const CHUNK_BYTES: usize = 12;
/// Twenty chunks a second.
pub const STREAM_GAP: Duration = Duration::from_millis(50);
/// Starts each file that a run is to read.
pub const FILE_MARK: &str = "bench-file-";
const CUE: &str = "bench-cue-";

static SCRIPTS: LazyLock<Mutex<HashMap<String, Weak<Script>>>> = LazyLock::new(Mutex::default);

/// A tool's name, and its arguments.
pub type Call = (&'static str, Value);

/// The model's reply to one message.
pub struct Script {
    /// The run's id, and the first word of the reply.
    pub id: String,
    text: String,
    pub gap: Duration,
    /// The first chunk waits for this, and the end for `finish`.
    pub start: SetOnce<()>,
    pub finish: SetOnce<()>,
    /// Tool calls that come before the reply, each in a round of its own.
    pub rounds: Mutex<VecDeque<Call>>,
    /// Tool calls that end the reply.
    pub calls: Mutex<Vec<Call>>,
    pub request: SetOnce<Request>,
    pub writes: Mutex<Vec<Write>>,
    /// When the gateway hung up, or the reply ended.
    pub closed: SetOnce<Instant>,
}

pub struct Request {
    /// Known only if the pod calls the model's URL for it.
    pub pod: Option<usize>,
    pub bytes: usize,
    pub images: usize,
    /// How often [`FILE_MARK`] follows the cue.
    pub files: usize,
}

pub struct Write {
    pub due: Instant,
    pub at: Instant,
}

impl Script {
    /// Plays as soon as it is asked for.
    pub fn new(chunks: usize, gap: Duration) -> Arc<Self> {
        let script = Self::held(chunks, gap);
        let _ = (script.start.set(()), script.finish.set(()));
        script
    }

    pub fn held(chunks: usize, gap: Duration) -> Arc<Self> {
        let id = format!("r{:010x}", fastrand::u64(..1 << 40));
        let mut text = format!("{id} ");
        text.extend((1..chunks).map(|index| format!("w{index:010} ")));
        let script = Arc::new(Self {
            id: id.clone(),
            text,
            gap,
            start: SetOnce::new(),
            finish: SetOnce::new(),
            rounds: Mutex::default(),
            calls: Mutex::default(),
            request: SetOnce::new(),
            writes: Mutex::new(Vec::with_capacity(chunks)),
            closed: SetOnce::new(),
        });
        SCRIPTS.lock().insert(id, Arc::downgrade(&script));
        script
    }

    /// The params of the `chat.send` that cues it.
    pub fn send_params(&self, session: &str) -> Value {
        json!({"sessionKey": session, "message": format!("{CUE}{}", self.id), "idempotencyKey": self.id})
    }

    pub fn chunks(&self) -> usize {
        self.text.len() / CHUNK_BYTES
    }

    /// It ends with a space, which a gateway may trim.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn files_in(request: &str) -> usize {
        let this_turn = request.rsplit_once(CUE).unwrap_or_default().1;
        this_turn.matches(FILE_MARK).count()
    }

    pub fn cued_in(request: &str) -> Option<Arc<Self>> {
        let id = request.rsplit_once(CUE)?.1.get(..CHUNK_BYTES - 1)?;
        let script = SCRIPTS.lock().get(id)?.upgrade();
        script.filter(|script| !script.closed.initialized())
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        SCRIPTS.lock().remove(&self.id);
    }
}
