//! The keys of a file that are not read, and what the user is told of them.

use serde_json::Value;

use crate::error::spell_key;

/// A name at least this similar to a known one counts as a misspelling of it.
const MIN_MISSPELLING_SIMILARITY: f64 = 0.8;

#[derive(Default)]
pub struct Ignored {
    /// Each once, in the order met.
    names: Vec<String>,
    /// Keys that are probably mistakes, which get a line each.
    hinted: Vec<String>,
    /// The first key that seems to choose a model.
    pub model_key: Option<Vec<String>>,
}

impl Ignored {
    pub fn add(&mut self, key: &[String], hint: &str) {
        if !hint.is_empty() {
            let warning = format!("{}: is not supported, and is ignored{hint}", spell_key(key));
            return self.hinted.push(warning);
        }
        let is_index = |part: &&String| part.parse::<usize>().is_ok();
        let general = Vec::from_iter(key.iter().filter(|part| !is_index(part)).cloned());
        let name = spell_key(&general);
        if !self.names.contains(&name) {
            self.names.push(name);
        }
    }

    /// Looks for a model's name in a value that is not read.
    pub fn search(&mut self, key: &[String], value: &Value) {
        let is_about_agents = key.len() == 1 || matches!(key[0].as_str(), "agents" | "models");
        if self.model_key.is_none() && is_about_agents {
            self.model_key = model_key(key, value);
        }
    }

    pub fn warnings(mut self) -> Vec<String> {
        if !self.names.is_empty() {
            self.names.sort();
            let names = self.names.join(", ");
            let summary = format!("these keys are not supported, and are ignored: {names}");
            self.hinted.push(summary);
        }
        self.hinted
    }
}

fn model_key(key: &[String], value: &Value) -> Option<Vec<String>> {
    let below = |name: String, child| model_key(&[key, &[name]].concat(), child);
    match value {
        Value::Object(fields) => fields.iter().find_map(|(k, v)| below(k.clone(), v)),
        Value::Array(items) => (0_usize..)
            .zip(items)
            .find_map(|(k, v)| below(k.to_string(), v)),
        Value::String(_) => {
            let names_model = |name: &String| {
                name != "mode" && name != "models" && is_misspelling_of(name, "model")
            };
            let is_listed = key.last().is_some_and(|name| name == "id")
                && key.iter().any(|name| name == "models");
            (is_listed || key.iter().any(names_model)).then(|| key.to_vec())
        }
        _ => None,
    }
}

pub fn is_misspelling_of(name: &str, known: &str) -> bool {
    similarity(name, known) >= MIN_MISSPELLING_SIMILARITY
}

pub fn similarity(a: &str, b: &str) -> f64 {
    strsim::normalized_damerau_levenshtein(&a.to_lowercase(), &b.to_lowercase())
}
