//! Mending an MCP tool's schema. MCP allows any JSON Schema and servers send broken ones, while a
//! provider refuses the whole request over one. The server still checks arguments against its own.

use serde_json::{Map, Value, json};

use crate::model::subschemas;

/// Below this depth, and after this many schemas, anything is allowed. Both bound a `$ref` that
/// is written out.
const MAX_DEPTH: usize = 16;
const MAX_SCHEMAS: usize = 2000;
const MAX_COPIED_BYTES: usize = 256 * 1024;
/// Names that schemas written by hand or by other languages' libraries use, after the right one.
const TYPE_NAMES: [&[&str]; 7] = [
    &["string", "str", "text"],
    &["integer", "int", "long"],
    &["number", "float", "double"],
    &["boolean", "bool"],
    &["array", "list", "tuple"],
    &["object", "dict", "map"],
    &["null", "none"],
];

pub fn mend(written: &Value) -> Value {
    let mut mender = Mender {
        root: written,
        open: vec!["#".to_owned()],
        schemas: 0,
        copied_bytes: 0,
    };
    let mut schema = written.clone();
    mender.mend(&mut schema, 0);
    as_plain_object(schema)
}

struct Mender<'a> {
    root: &'a Value,
    /// The references being written out.
    open: Vec<String>,
    schemas: usize,
    copied_bytes: usize,
}

impl Mender<'_> {
    fn mend(&mut self, schema: &mut Value, depth: usize) {
        self.schemas += 1;
        let mut fields = match schema.take() {
            _ if depth > MAX_DEPTH || self.schemas > MAX_SCHEMAS => Map::new(),
            Value::Object(fields) => fields,
            kind @ Value::String(_) => Map::from_iter([("type".to_owned(), kind)]),
            _ => Map::new(),
        };
        let opened = self.open.len();
        while let Some(Value::String(reference)) = fields.remove("$ref") {
            for (keyword, value) in self.follow(reference) {
                fields.entry(keyword).or_insert(value);
            }
        }
        fields.retain(|keyword, value| is_well_formed(keyword, value));
        mend_type(&mut fields);
        mend_items(&mut fields);
        for inner in subschemas(&mut fields) {
            self.mend(inner, depth + 1);
        }
        mend_required(&mut fields);
        self.open.truncate(opened);
        *schema = fields.into();
    }

    /// Of a schema that refers to itself, only the type is kept the second time.
    fn follow(&mut self, reference: String) -> Map<String, Value> {
        let target = reference
            .strip_prefix('#')
            .and_then(|pointer| self.root.pointer(pointer));
        let Some(Value::Object(target)) = target else {
            return Map::new();
        };
        if self.open.contains(&reference) || self.copied_bytes > MAX_COPIED_BYTES {
            return target
                .get("type")
                .map(|kind| ("type".to_owned(), kind.clone()))
                .into_iter()
                .collect();
        }
        self.open.push(reference);
        self.copied_bytes += json!(target).to_string().len();
        target.clone()
    }
}

fn is_well_formed(keyword: &str, value: &Value) -> bool {
    match keyword {
        "$defs" | "definitions" | "$schema" | "$id" | "id" => false,
        "description" | "title" | "format" | "pattern" => value.is_string(),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => {
            value.is_number()
        }
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            value.is_u64()
        }
        "enum" | "anyOf" | "oneOf" | "allOf" | "prefixItems" | "required" | "examples" => {
            value.as_array().is_some_and(|list| !list.is_empty())
        }
        "properties" | "patternProperties" | "not" | "if" | "then" | "else" | "contains"
        | "propertyNames" => value.is_object(),
        "additionalProperties" => value.is_object() || value.is_boolean(),
        "uniqueItems" | "nullable" => value.is_boolean(),
        "default" | "const" => true,
        _ => !value.is_null(),
    }
}

fn mend_type(fields: &mut Map<String, Value>) {
    let written = match fields.remove("type") {
        Some(Value::Array(names)) => names,
        name => Vec::from_iter(name),
    };
    let mut kinds = Vec::new();
    for name in written.iter().filter_map(Value::as_str) {
        let known = TYPE_NAMES
            .iter()
            .find(|names| names.contains(&name.to_lowercase().as_str()));
        kinds.extend(
            known
                .map(|names| names[0])
                .filter(|kind| !kinds.contains(kind)),
        );
    }
    match kinds.as_slice() {
        [] => None,
        [kind] => fields.insert("type".to_owned(), json!(kind)),
        _ => fields.insert("type".to_owned(), json!(kinds)),
    };
}

/// An array needs `items`, as one schema and not as a tuple.
fn mend_items(fields: &mut Map<String, Value>) {
    let is_array = match fields.get("type") {
        Some(Value::Array(kinds)) => kinds.iter().any(|kind| kind == "array"),
        kind => kind.is_some_and(|kind| kind == "array"),
    };
    let items = match (fields.remove("items"), fields.remove("prefixItems")) {
        (Some(Value::Array(tuple)), _) | (_, Some(Value::Array(tuple))) => json!({"anyOf": tuple}),
        (Some(items), _) => items,
        (None, _) if is_array => json!({}),
        (None, _) => return,
    };
    fields.insert("items".to_owned(), items);
}

/// Each name once, and only those of the properties.
fn mend_required(fields: &mut Map<String, Value>) {
    let Some(Value::Array(written)) = fields.remove("required") else {
        return;
    };
    let properties = fields.get("properties").and_then(Value::as_object);
    let mut required = Vec::new();
    for name in written {
        let is_known = name
            .as_str()
            .is_some_and(|name| properties.is_some_and(|it| it.contains_key(name)));
        if is_known && !required.contains(&name) {
            required.push(name);
        }
    }
    if !required.is_empty() {
        fields.insert("required".to_owned(), required.into());
    }
}

/// At its top, a schema must be an object with properties and no alternatives.
fn as_plain_object(mut schema: Value) -> Value {
    let mut properties = Map::new();
    for keyword in ["allOf", "anyOf", "oneOf", "enum", "const", "not", "items"] {
        if let Some(Value::Array(branches)) =
            schema.as_object_mut().and_then(|it| it.remove(keyword))
        {
            for branch in branches.into_iter().filter(Value::is_object) {
                let branch = as_plain_object(branch);
                for (name, property) in branch["properties"].as_object().into_iter().flatten() {
                    merge_property(properties.entry(name).or_insert(property.clone()), property);
                }
            }
        }
    }
    properties.extend(
        schema["properties"]
            .as_object()
            .cloned()
            .unwrap_or_default(),
    );
    schema["type"] = json!("object");
    schema["properties"] = properties.into();
    schema
}

/// A property that alternatives define differently, such as the one that tells them apart, takes each form.
fn merge_property(merged: &mut Value, other: &Value) {
    if merged == other {
        return;
    }
    match merged.get_mut("anyOf").and_then(Value::as_array_mut) {
        Some(forms) if forms.contains(other) => {}
        Some(forms) => forms.push(other.clone()),
        None => *merged = json!({"anyOf": [merged, other]}),
    }
}
