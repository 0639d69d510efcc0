//! Repairs an MCP tool's schema. Servers send broken or unusual schemas, and a provider refuses the
//! whole request over one. The server still validates arguments against its own schema.

use serde_json::{Map, Value, json};

use crate::model::subschemas;

/// These limits bound the inlining of `$ref`s. A schema beyond them is replaced by `{}`.
const MAX_DEPTH: usize = 16;
const MAX_SCHEMAS: usize = 2000;
const MAX_COPIED_BYTES: usize = 256 * 1024;
/// Each JSON Schema type, then the other names that schemas use for it.
const TYPE_NAMES: [&[&str]; 7] = [
    &["string", "str", "text"],
    &["integer", "int", "long"],
    &["number", "float", "double"],
    &["boolean", "bool"],
    &["array", "list", "tuple"],
    &["object", "dict", "map"],
    &["null", "none"],
];

pub fn repair(written: &Value) -> Value {
    let mut repairer = Repairer {
        root: written,
        open: vec!["#".to_owned()],
        schemas: 0,
        copied_bytes: 0,
    };
    let mut schema = written.clone();
    repairer.repair(&mut schema, 0);
    as_plain_object(schema)
}

struct Repairer<'a> {
    root: &'a Value,
    /// The references that are being inlined.
    open: Vec<String>,
    schemas: usize,
    copied_bytes: usize,
}

impl Repairer<'_> {
    fn repair(&mut self, schema: &mut Value, depth: usize) {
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
        repair_type(&mut fields);
        repair_items(&mut fields);
        for inner in subschemas(&mut fields) {
            self.repair(inner, depth + 1);
        }
        repair_required(&mut fields);
        self.open.truncate(opened);
        *schema = fields.into();
    }

    /// Of a schema that refers to itself, only the type is kept the second time.
    fn follow(&mut self, reference: String) -> Map<String, Value> {
        let pointer = reference.strip_prefix('#');
        let Some(Value::Object(target)) = pointer.and_then(|it| self.root.pointer(it)) else {
            return Map::new();
        };
        if self.open.contains(&reference) || self.copied_bytes > MAX_COPIED_BYTES {
            let kind = target.get("type").cloned();
            return Map::from_iter(kind.map(|kind| ("type".to_owned(), kind)));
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

fn repair_type(fields: &mut Map<String, Value>) {
    let written = match fields.remove("type") {
        Some(Value::Array(names)) => names,
        name => Vec::from_iter(name),
    };
    let mut kinds = Vec::new();
    for name in written.iter().filter_map(Value::as_str) {
        let name = name.to_lowercase();
        if let Some([kind, ..]) = TYPE_NAMES.iter().find(|names| names.contains(&&*name))
            && !kinds.contains(&kind)
        {
            kinds.push(kind);
        }
    }
    match kinds.as_slice() {
        [] => None,
        [kind] => fields.insert("type".to_owned(), json!(kind)),
        _ => fields.insert("type".to_owned(), json!(kinds)),
    };
}

/// An array needs `items`, as one schema and not as a tuple.
fn repair_items(fields: &mut Map<String, Value>) {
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

/// Removes duplicates from `required`, and names that are not properties.
fn repair_required(fields: &mut Map<String, Value>) {
    let Some(Value::Array(written)) = fields.remove("required") else {
        return;
    };
    let mut required = Vec::new();
    for name in written {
        let property = name
            .as_str()
            .and_then(|it| fields.get("properties")?.get(it));
        if property.is_some() && !required.contains(&name) {
            required.push(name);
        }
    }
    if !required.is_empty() {
        fields.insert("required".to_owned(), required.into());
    }
}

/// Providers need the top level to be an object with properties, so alternatives are merged.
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
    let own = schema["properties"].as_object().cloned();
    properties.extend(own.unwrap_or_default());
    schema["type"] = json!("object");
    schema["properties"] = properties.into();
    schema
}

/// A property that the alternatives define differently becomes an `anyOf` of those definitions.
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
