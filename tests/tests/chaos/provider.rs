//! The model of a chaos run, and the tool that it calls. Each answer names its input and its call.

use std::{
    collections::{HashMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use claw_tests::{
    model::{Answer, Script},
    *,
};
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    record::{ModelCall, Ms, Record, Span, ToolRun, now},
    schedule::Fault,
};

/// A resumed run is still going when its last holder comes back, which only the fence then stops.
/// It pauses this many times, each well within the provider's time limit.
const RESUMED_PAUSES: usize = 4;

pub struct Provider {
    script: Script,
    state: Arc<Mutex<State>>,
    tool_log: PathBuf,
}

#[derive(Default)]
struct State {
    fault: Option<Fault>,
    /// For each call, its input and whether it was made to fail.
    calls: HashMap<usize, (String, bool)>,
    /// The inputs that have had a sound answer, before and after their tools.
    answered: HashSet<(String, bool)>,
}

impl Provider {
    pub fn new(seed: u64, record: Arc<Mutex<Record>>, folder: &Path) -> Self {
        let (state, tool_log) = (Arc::<Mutex<State>>::default(), folder.join("tool.log"));
        std::fs::write(&tool_log, "").unwrap();
        let (shared, log) = (state.clone(), tool_log.clone());
        let script = Script::improvised(move |number, body| {
            let messages = items(&body["messages"]);
            let input = last_input(messages);
            let tenant = input.split('.').next().unwrap_or_default();
            let mut record = record.lock();
            // The first message is the system prompt, which is nobody's.
            messages[1..].iter().for_each(|it| record.show(tenant, it));

            let mut state = shared.lock();
            let failure = state.fault.map(failure);
            state
                .calls
                .insert(number, (input.clone(), failure.is_some()));
            let has_results = messages.last().is_some_and(|it| it["role"] == "tool");
            failure.unwrap_or_else(|| {
                let is_resumed = !state.answered.insert((input.clone(), has_results));
                let opening = Answer::stream().delta(&format!("{input} #{number}"));
                let pauses = 0..if is_resumed { RESUMED_PAUSES } else { 0 };
                let opening = pauses.fold(opening, |answer, _| answer.pause(1500).delta(" again"));
                answer(opening, seed, &input, number, has_results, &log)
            })
        });
        Self {
            script,
            state,
            tool_log,
        }
    }

    /// The text that makes an operation an input to this model.
    pub fn message(&self, id: &str) -> String {
        format!("{} {id}", self.script.cue)
    }

    pub fn suffer(&self, fault: Option<Fault>) {
        self.state.lock().fault = fault;
    }

    pub fn calls(&self) -> Vec<ModelCall> {
        let (requests, instant, time) = (self.script.requests(), Instant::now(), now());
        let on_clock = |at: Instant| time - (instant - at).as_millis() as Ms;
        let state = self.state.lock();
        let calls = requests.into_iter().enumerate().map(|(number, request)| {
            let (input, failed) = state.calls[&number].clone();
            ModelCall {
                number,
                input,
                pod: request.caller,
                span: Span::new(on_clock(request.at), request.ended.map_or(time, on_clock)),
                abandoned: request.disconnected,
                failed,
            }
        });
        calls.collect()
    }

    pub fn tool_runs(&self) -> Vec<ToolRun> {
        let log = std::fs::read_to_string(&self.tool_log).unwrap();
        let runs = log.lines().map(|line| {
            let (id, at) = line.split_once(' ').unwrap_or((line, ""));
            ToolRun {
                id: id.into(),
                model_call: id.split('_').nth(1).unwrap().parse().unwrap(),
                // A command may be killed before it has read the clock.
                at: at.parse().unwrap_or_default(),
            }
        });
        runs.collect()
    }
}

fn last_input(messages: &[Value]) -> String {
    let input = messages.iter().rev().find_map(|message| {
        let text = text_of(message);
        let mut words = text.rsplit_once("cue_")?.1.split_whitespace();
        words.nth(1).map(str::to_owned)
    });
    input.expect("the cue led the request here")
}

fn failure(fault: Fault) -> Answer {
    let begun = Answer::stream().delta("Never finished");
    match fault {
        Fault::ProviderStalls => begun.hold(),
        Fault::ProviderResets => begun.pause(30).cut(),
        Fault::Provider429 => Answer::failure(429, "too many requests"),
        _ => Answer::failure(500, "the server failed"),
    }
}

/// Every attempt at one input takes the same course: most are quick, some outlast a fault.
fn answer(
    mut answer: Answer,
    seed: u64,
    input: &str,
    number: usize,
    has_results: bool,
    log: &Path,
) -> Answer {
    let mut hasher = DefaultHasher::new();
    (seed, input).hash(&mut hasher);
    let mut random = Rng::with_seed(hasher.finish());
    let (uses_tools, is_slow) = (random.u8(..100) < 20, random.u8(..100) < 25);
    if uses_tools && !has_results {
        for part in 0..random.u8(1..=2) {
            let (id, log) = (format!("call_{number}_{part}"), log.display());
            let command =
                format!("echo {id} $(date +%s%3N) >> '{log}'; printf {id} >> {id}; sleep 0.3");
            answer = answer.call(&id, "exec", json!({"command": command}));
        }
        let id = format!("write_{number}");
        return answer
            .call(&id, "write", json!({"path": id, "content": id}))
            .finish();
    }
    let (words, pause) = if is_slow { (3, 1500) } else { (1, 40) };
    for _ in 0..words {
        answer = answer.pause(random.u64(pause / 2..pause)).delta(" word");
    }
    answer.finish()
}
