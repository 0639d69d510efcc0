//! Fits a parsed file to the settings' schema: drops unknown keys, expands variables, checks types.
//!
//! Serde could check the types, but its messages quote the value, which may be a secret.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

use super::Sources;
use super::ignored::{Ignored, is_misspelling_of, similarity};
use super::secrets::Secrets;
use super::variables::expand;
use crate::ConfigError;

/// Ignoring anything under these keys could widen access. `*` is any name.
const STRICT_KEYS: &[&str] = &[
    "channels.slack.accounts",
    "channels.slack.dmPolicy",
    "channels.slack.enabled",
    "channels.slack.groupPolicy",
    "channels.slack.channels.*.enabled",
    "channels.slack.channels.*.tools",
    "channels.slack.channels.*.toolsBySender",
    "channels.slack.channels.*.users",
    "gateway.auth",
    "gateway.roles",
    "gateway.limits",
    "gateway.retention",
    "tenants",
    "session.deleteAfterIdleSeconds",
    "agents.defaults.sharedFiles",
    "agents.*.*.sharedFiles",
    "gateway.trustedProxies",
    "tools",
    "agents.defaults.tools",
    "agents.*.*.tools",
    "mcp.servers.*.ask",
    "mcp.servers.*.auth",
    "mcp.servers.*.oauth",
    "mcp.servers.*.enabled",
    "mcp.servers.*.tenants",
    "mcp.servers.*.toolFilter",
];
const MIN_SUGGESTION_SIMILARITY: f64 = 0.65;

/// The keys of a provider whose variable or secret may be missing while no agent depends on it.
const CONNECTION_KEYS: [&str; 3] = ["apiKey", "baseUrl", "headers"];

/// What was removed from the file while it was checked.
#[derive(Default)]
pub struct Findings {
    pub ignored: Ignored,
    /// Providers by name, each with the fault in its address or credentials.
    pub unavailable: Vec<(String, ConfigError)>,
    /// Tokens whose variable or file has no secret: a named one by its index, or `hooks.token`.
    pub missing_tokens: Vec<(Option<usize>, ConfigError)>,
}

/// `T` is the settings' type, and `key` the place of `tree` in the file.
pub fn conform<T: JsonSchema>(
    tree: &mut Value,
    key: &[&str],
    sources: &Sources,
    secrets: &Secrets,
    findings: &mut Findings,
) -> Result<(), ConfigError> {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<T>();
    let mut walk = Walk {
        sources,
        secrets,
        key: key.iter().map(|&part| part.to_owned()).collect(),
        findings,
    };
    walk.value(tree, schema.as_value())
}

struct Walk<'a> {
    sources: &'a Sources,
    secrets: &'a Secrets<'a>,
    key: Vec<String>,
    findings: &'a mut Findings,
}

impl Walk<'_> {
    /// Leaves null in place of a value that is to be ignored.
    fn value(&mut self, value: &mut Value, schema: &Value) -> Result<(), ConfigError> {
        // An optional field's type is `[TYPE, "null"]`.
        let kind = schema["type"].as_str().or(schema["type"][0].as_str());
        match (kind, &mut *value) {
            (Some("object") | None, Value::Object(fields)) => self.object(fields, schema)?,
            (Some("object"), _) => return Err(self.fault("must be a mapping of keys to values")),
            (Some("array"), Value::Array(items)) => self.array(items, &schema["items"])?,
            (Some("array"), _) => return Err(self.fault("must be a list")),
            (Some("integer"), _) => *value = self.integer(value, schema)?.into(),
            (Some("number"), _) => *value = self.number(value, schema)?.into(),
            (Some("boolean"), _) => *value = self.boolean(value)?.into(),
            (_, Value::Object(reference)) if reference.contains_key("source") => {
                *value = self.secret_reference(reference)?;
            }
            (_, Value::String(text)) if schema["enum"].is_null() && text.contains("${") => {
                *value = self.looked_up(expand(text, self.secrets.env))?;
            }
            _ => *value = self.text(value, schema)?.into(),
        }
        Ok(())
    }

    fn object(
        &mut self,
        fields: &mut Map<String, Value>,
        schema: &Value,
    ) -> Result<(), ConfigError> {
        for (name, value) in fields.iter_mut() {
            self.key.push(name.clone());
            match schema["properties"]
                .get(name)
                .or(schema.get("additionalProperties"))
            {
                Some(field) if !value.is_null() => self.value(value, field)?,
                // `entries: {main: }` declares an agent.
                Some(field) if field["type"] == "object" => *value = Map::new().into(),
                Some(_) => {}
                None => {
                    self.findings.ignored.search(&self.key, value);
                    if value.take() != Value::Object(Map::new()) || self.is_strict() {
                        self.unsupported(&hint(name, schema))?;
                    }
                }
            }
            self.key.pop();
        }
        fields.retain(|_, value| !value.is_null());
        let required = schema["required"].as_array().into_iter().flatten();
        match required
            .filter_map(Value::as_str)
            .find(|name| !fields.contains_key(*name))
        {
            Some(name) => Err(self.fault(format!("lacks the key {name}"))),
            None => Ok(()),
        }
    }

    fn array(&mut self, items: &mut Vec<Value>, schema: &Value) -> Result<(), ConfigError> {
        for (index, item) in items.iter_mut().enumerate() {
            self.key.push(index.to_string());
            self.value(item, schema)?;
            self.key.pop();
        }
        items.retain(|item| !item.is_null());
        Ok(())
    }

    fn scalar(&self, value: &Value) -> Result<String, ConfigError> {
        match value {
            Value::String(text) => expand(text, self.secrets.env).map_err(|why| self.fault(why)),
            other => Ok(other.to_string()),
        }
    }

    fn integer(&self, value: &Value, schema: &Value) -> Result<u64, ConfigError> {
        let least = schema["minimum"].as_u64().unwrap_or(0);
        let widest = if schema["format"] == "uint64" {
            i64::MAX.unsigned_abs()
        } else {
            u32::MAX.into()
        };
        let most = schema["maximum"].as_u64().unwrap_or(widest);
        let text = self.scalar(value)?;
        let text = text.trim();
        let number = text
            .strip_suffix(".0")
            .unwrap_or(text)
            .replace('_', "")
            .parse()
            .ok();
        number
            .filter(|number| (least..=most).contains(number))
            .ok_or_else(|| self.fault(format!("must be a whole number from {least} to {most}")))
    }

    fn number(&self, value: &Value, schema: &Value) -> Result<f64, ConfigError> {
        let number = self.scalar(value)?.trim().replace('_', "").parse::<f64>();
        let number = number.ok().filter(|it| it.is_finite()).ok_or_else(|| {
            self.fault("must be a number such as 12.5, with no currency sign and no comma")
        })?;
        match (schema["minimum"].as_f64(), schema["maximum"].as_f64()) {
            (Some(least), Some(most)) if !(least..=most).contains(&number) => {
                Err(self.fault(format!("must be a number from {least} to {most}")))
            }
            _ => Ok(number),
        }
    }

    fn boolean(&self, value: &Value) -> Result<bool, ConfigError> {
        match self.scalar(value)?.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(self.fault("must be true or false")),
        }
    }

    fn text(&self, value: &Value, schema: &Value) -> Result<String, ConfigError> {
        let text = match value {
            Value::String(_) => self.scalar(value)?,
            Value::Number(_) | Value::Bool(_) => self
                .sources
                .spelling_of(&self.key)
                .unwrap_or_else(|| value.to_string()),
            _ => return Err(self.fault("must be text")),
        };
        let Some(choices) = schema["enum"].as_array() else {
            return Ok(text);
        };
        let choices: Vec<&str> = choices.iter().filter_map(Value::as_str).collect();
        match choices
            .iter()
            .find(|choice| choice.eq_ignore_ascii_case(text.trim()))
        {
            Some(choice) => Ok((*choice).to_owned()),
            // OpenClaw has one thinking level above the highest here.
            None if text == "ultra" && choices.contains(&"max") => Ok("max".to_owned()),
            None => Err(self.fault(format!("must be one of {}", choices.join(", ")))),
        }
    }

    fn secret_reference(&mut self, reference: &Map<String, Value>) -> Result<Value, ConfigError> {
        match self.secrets.resolve(reference) {
            Some(resolved) => self.looked_up(resolved),
            None => self
                .unsupported(" (a secret reference needs source env or file, and an id)")
                .map(|()| Value::Null),
        }
    }

    /// A value from a variable or a secret's file.
    fn looked_up(&mut self, result: Result<String, String>) -> Result<Value, ConfigError> {
        // Taking a token's secret away must lock its holder out. An error would keep the old settings, and them in.
        let token = match Vec::from_iter(self.key.iter().map(String::as_str))[..] {
            ["gateway", "auth", "tokens", index, "token"] => Some(index.parse().ok()),
            ["hooks", "token"] => Some(None),
            _ => None,
        };
        if let Some(index) = token
            && !result.as_ref().is_ok_and(|it| !it.trim().is_empty())
        {
            let why = result.err().unwrap_or("its variable is blank".to_owned());
            self.findings.missing_tokens.push((index, self.fault(why)));
            return Ok(index.map(|_| "").into());
        }
        match (result.map_err(|why| self.fault(why)), self.key.as_slice()) {
            (Err(fault), [models, _, provider, field, ..])
                if models == "models" && CONNECTION_KEYS.contains(&field.as_str()) =>
            {
                self.findings.unavailable.push((provider.clone(), fault));
                Ok(Value::Null)
            }
            (result, _) => result.map(Value::from),
        }
    }

    fn unsupported(&mut self, hint: &str) -> Result<(), ConfigError> {
        if self.is_strict() {
            return Err(self.fault(format!(
                "is not supported, and ignoring it could widen access{hint}"
            )));
        }
        self.findings.ignored.add(&self.key, hint);
        Ok(())
    }

    fn is_strict(&self) -> bool {
        STRICT_KEYS.iter().any(|strict| {
            let mut key = self.key.iter();
            strict.split('.').all(|part| {
                key.next()
                    .is_some_and(|name| part == "*" || is_misspelling_of(name, part))
            })
        })
    }

    fn fault(&self, message: impl Into<String>) -> ConfigError {
        ConfigError::new(&self.key, message)
    }
}

/// Names the known key that is nearest to `name`, if any is near.
fn hint(name: &str, schema: &Value) -> String {
    if name.contains(':') {
        return " (a colon needs a space after it)".to_owned();
    }
    let known = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(Map::keys);
    known
        .map(|key| (similarity(name, key), key))
        .filter(|(similarity, _)| *similarity >= MIN_SUGGESTION_SIMILARITY)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, key)| format!(" (did you mean {key}?)"))
        .unwrap_or_default()
}
