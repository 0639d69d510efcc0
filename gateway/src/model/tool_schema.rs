//! A tool's JSON Schema. Every request repeats it, so it is examined and serialised only once.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::property_names::has_usual_names;

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Value")]
pub struct Schema(Arc<Forms>);

#[derive(Debug)]
struct Forms {
    value: Value,
    json: Box<RawValue>,
    has_usual_names: bool,
}

impl Schema {
    pub fn value(&self) -> &Value {
        &self.0.value
    }

    pub fn json(&self) -> &str {
        self.0.json.get()
    }

    /// Whether most providers take the names of its properties as they are.
    pub(super) fn has_usual_names(&self) -> bool {
        self.0.has_usual_names
    }
}

impl From<Value> for Schema {
    fn from(mut value: Value) -> Self {
        Self(Arc::new(Forms {
            has_usual_names: has_usual_names(&mut value),
            json: to_raw_value(&value).expect("a value has only string keys"),
            value,
        }))
    }
}

impl Serialize for Schema {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.json.serialize(serializer)
    }
}

/// Stored replies hold a hash of their prompt, which includes this.
impl Hash for Schema {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.value().hash(hasher);
    }
}
