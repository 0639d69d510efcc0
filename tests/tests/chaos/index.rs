//! Look-ups into a record, for the checker and the figures.

use std::collections::HashMap;

use super::record::*;

pub struct Index<'a> {
    pub record: &'a Record,
    pub runs: HashMap<&'a str, &'a Run>,
    pub entries: HashMap<&'a str, &'a Entry>,
    pub inputs: HashMap<&'a str, Input<'a>>,
    /// By entry: the run that last took the turn on the path to it.
    pub turns: HashMap<&'a str, &'a Run>,
    /// By run.
    calls: HashMap<&'a str, Vec<&'a ModelCall>>,
}

/// A send or an inject, with all its repeats.
pub struct Input<'a> {
    pub first: &'a Operation,
    pub acknowledged: Option<Ms>,
    /// How many of its answers said that it was new.
    pub starts: usize,
    pub entries: Vec<&'a Entry>,
    pub runs: Vec<&'a Run>,
}

impl<'a> Index<'a> {
    pub fn new(record: &'a Record) -> Self {
        let mut index = Self {
            record,
            runs: record.runs.iter().map(|it| (&*it.id, it)).collect(),
            entries: record.entries.iter().map(|it| (&*it.id, it)).collect(),
            inputs: inputs(record),
            turns: turns(record),
            calls: HashMap::new(),
        };
        for call in &record.model_calls {
            if let Some(run) = index.run_of(call) {
                index.calls.entry(&run.id).or_default().push(call);
            }
        }
        index
    }

    /// An input that is injected, steered or collected joins the turn of another.
    pub fn run_of(&self, call: &ModelCall) -> Option<&'a Run> {
        let entry = self.inputs.get(&*call.input)?.entries.first()?;
        self.turns.get(&*entry.id).copied()
    }

    /// In the order that they began.
    pub fn calls_of(&self, run: &Run) -> &[&'a ModelCall] {
        self.calls.get(&*run.id).map_or(&[], Vec::as_slice)
    }
}

fn inputs(record: &Record) -> HashMap<&str, Input<'_>> {
    let mut inputs = HashMap::new();
    let is_input = |it: &&Operation| it.is_send() || it.kind == Kind::Inject;
    for operation in record.operations.iter().filter(is_input) {
        let input = inputs.entry(&*operation.id).or_insert(Input {
            first: operation,
            acknowledged: None,
            starts: 0,
            entries: Vec::new(),
            runs: Vec::new(),
        });
        if operation.span.from < input.first.span.from {
            input.first = operation;
        }
        if let Some(done) = operation.done() {
            input.acknowledged.get_or_insert(operation.span.to);
            input.starts += usize::from(done.started);
        }
    }
    for entry in &record.entries {
        if let Some(input) = entry.input.as_ref().and_then(|id| inputs.get_mut(&**id)) {
            input.entries.push(entry);
        }
    }
    for run in &record.runs {
        if let Some(input) = inputs.get_mut(&*run.id) {
            input.runs.push(run);
        }
    }
    inputs
}

fn turns(record: &Record) -> HashMap<&str, &Run> {
    let started = record.runs.iter().filter(|run| run.started.is_some());
    let mut turns: HashMap<_, _> = started.map(|run| (&*run.input_entry, run)).collect();
    for entry in &record.entries {
        if let Some(&run) = entry.parent.as_ref().and_then(|id| turns.get(&**id)) {
            turns.entry(&entry.id).or_insert(run);
        }
    }
    turns
}
