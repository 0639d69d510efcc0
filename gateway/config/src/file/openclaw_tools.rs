//! OpenClaw's tool settings that are not supported here. One is an error if it would restrict a
//! tool that is enabled, and is ignored otherwise.

use serde_json::{Map, Value, json};

use crate::error::spell_key;
use crate::policy::Subject;
use crate::{Agent, Config, ConfigError, CoreTool, ToolPolicy, ToolRules};

// These configure features that do not exist here, or ask for what is always the case.
const IGNORED_TOOLS_KEYS: &str = "agentToAgent codeMode elevated experimental fs github links \
    loopDetection media message sandbox sessions sessions_spawn subagents swarm toolSearch \
    toolsBySender updatePlan";
const IGNORED_EXEC_KEYS: &str = "applyPatch approvalRunningNoticeMs backgroundMs cleanupMs \
    commandHighlighting grantExpiryDays notifyOnExit notifyOnExitEmptySuccess pathPrepend reviewer";
const IGNORED_SANDBOX_KEYS: &str =
    "backend browser docker perSession prune scope sessionToolsVisibility ssh workspaceRoot";
const WEB_FETCH_KEYS: &str =
    "enabled maxChars maxCharsCap maxRedirects maxResponseBytes timeoutSeconds userAgent";
const IGNORED_WEB_FETCH_KEYS: &str = "cacheTtlMinutes firecrawl headers provider readability";

/// The keys of [`EXEC_GUARDS`] that are supported at the top of the file.
const APPROVAL_KEYS: [&str; 4] = ["allowlist", "ask", "mode", "security"];

/// Keys under `exec`, each with the values at which it restricts nothing.
const EXEC_GUARDS: [(&str, &[&str]); 10] = [
    ("allowlist", &[]),
    ("ask", &["off"]),
    ("host", &["auto", "gateway"]),
    ("mode", &["full"]),
    ("node", &[]),
    ("safeBinProfiles", &[]),
    ("safeBinTrustedDirs", &[]),
    ("safeBins", &[]),
    ("security", &["full"]),
    ("strictInlineEval", &["false"]),
];

/// What was taken out of a file.
#[derive(Default)]
pub struct Removed {
    pub ignored: Vec<Vec<String>>,
    warnings: Vec<String>,
    restrictions: Vec<Restriction>,
}

struct Restriction {
    key: Vec<String>,
    /// `None` for every agent.
    agent: Option<String>,
    rules: ToolRules,
}

/// The top of the file, or an agent.
struct Scope {
    key: Vec<String>,
    agent: Option<String>,
}

impl Scope {
    fn key(&self, rest: &str) -> Vec<String> {
        let rest = rest.split('.').map(str::to_owned);
        self.key.iter().cloned().chain(rest).collect()
    }
}

impl Removed {
    pub fn from(tree: &mut Value) -> Self {
        let mut removed = Self::default();
        let mut scopes = vec![Scope {
            key: Vec::new(),
            agent: None,
        }];
        let agent_scope = |group: &str, member: String, id: &str| Scope {
            key: vec!["agents".to_owned(), group.to_owned(), member],
            agent: Some(id.trim().to_lowercase()),
        };
        let entries = tree["agents"]["entries"].as_object().into_iter();
        let ids = entries.flat_map(Map::keys);
        scopes.extend(ids.map(|id| agent_scope("entries", id.clone(), id)));
        let listed = tree["agents"]["list"].as_array().into_iter().flatten();
        scopes.extend(listed.enumerate().map(|(index, agent)| {
            let id = agent["id"].as_str().unwrap_or_default();
            agent_scope("list", index.to_string(), id)
        }));
        let mut has_sandbox = false;
        for scope in &scopes {
            has_sandbox |= removed.note_sandbox(tree, scope);
        }
        for scope in &scopes {
            removed.take_tools(tree, scope, has_sandbox);
        }
        if let Some(Value::Object(servers)) = tree.pointer_mut("/mcp/servers") {
            for (name, server) in servers {
                removed.adapt_server(name, server);
            }
        }
        removed
    }

    /// Returns the warnings, or an error if a removed restriction would have applied to a tool.
    pub fn check(mut self, config: &Config) -> Result<Vec<String>, ConfigError> {
        for agent in config.agents() {
            for Restriction { key, rules, .. } in self
                .restrictions
                .iter()
                .filter(|it| it.agent.as_ref().is_none_or(|id| *id == agent.id))
            {
                if let Some(tool) = restricted_tool(config, &agent, rules) {
                    let why = format!(
                        "is not supported, and ignoring it would leave {tool} unrestricted: remove it, or add {tool} to tools.deny"
                    );
                    return Err(ConfigError::new(key, why));
                }
            }
        }
        let no_fetch = ToolRules {
            deny: vec!["web_fetch".to_owned()],
            ..ToolRules::default()
        };
        let has_fetch = |agent: &Agent| restricted_tool(config, agent, &no_fetch).is_some();
        if config.tools.web.fetch.enabled == Some(true) && !config.agents().iter().any(has_fetch) {
            let warning = "tools.web.fetch.enabled: does not turn web_fetch on: add web_fetch to tools.alsoAllow";
            self.warnings.push(warning.to_owned());
        }
        Ok(self.warnings)
    }

    fn note_sandbox(&mut self, tree: &mut Value, scope: &Scope) -> bool {
        let key = scope.key(match scope.agent {
            Some(_) => "sandbox",
            None => "agents.defaults.sandbox",
        });
        let Some(Value::Object(sandbox)) = find(tree, &key) else {
            return false;
        };
        let below = |name: &str| [&key[..], &[name.to_owned()]].concat();
        for name in IGNORED_SANDBOX_KEYS.split(' ') {
            self.take(sandbox, below(name));
        }
        let access = self.take(sandbox, below("workspaceAccess"));
        let Some(mode) = sandbox.get_mut("mode").filter(|it| !it.is_null()) else {
            return false;
        };
        // YAML reads a bare `off` as false.
        if is_one_of(mode, &["off", "false"]) {
            *mode = "off".into();
            return false;
        }
        if is_one_of(mode, &["non-main"]) {
            *mode = "all".into();
            let key = spell_key(&below("mode"));
            self.warnings
                .push(format!("{key}: non-main is taken as all"));
        }
        // A command here can always change the tenant's own files.
        if access.is_some_and(|it| !is_one_of(&it, &["rw"])) {
            self.restrict(scope, below("workspaceAccess"), &json!({"deny": ["exec"]}));
        }
        true
    }

    fn take_tools(&mut self, tree: &mut Value, scope: &Scope, has_sandbox: bool) {
        let Some(tools) = find(tree, &scope.key("tools")) else {
            return;
        };
        let senders = tools["toolsBySender"].as_object().into_iter();
        for rules in senders.flat_map(Map::values) {
            self.restrict(scope, scope.key("tools.toolsBySender"), rules);
        }
        if has_sandbox && let Some(rules) = tools.pointer("/sandbox/tools") {
            self.restrict(scope, scope.key("tools.sandbox.tools"), rules);
        }
        if let Some(Value::Array(actions)) = tools.pointer("/message/actions/allow")
            && !actions.contains(&json!("send"))
        {
            let key = scope.key("tools.message.actions");
            self.restrict(scope, key, &json!({"deny": ["message"]}));
        }
        let Some(tools) = tools.as_object_mut() else {
            return;
        };
        for name in IGNORED_TOOLS_KEYS.split(' ') {
            self.take(tools, scope.key(&format!("tools.{name}")));
        }
        self.take_web(tools, scope);
        if let Some(Value::Object(exec)) = tools.get_mut("exec") {
            self.take_exec(exec, scope);
            if exec.is_empty() {
                tools.remove("exec");
            }
        }
    }

    /// Leaves only the supported keys of `web.fetch`, and those only at the top of the file.
    fn take_web(&mut self, tools: &mut Map<String, Value>, scope: &Scope) {
        let mut web = match tools.remove("web") {
            Some(Value::Object(web)) => web,
            Some(_) => return self.ignored.push(scope.key("tools.web")),
            None => return,
        };
        let fetch = web.remove("fetch");
        let others = web
            .keys()
            .map(|name| scope.key(&format!("tools.web.{name}")));
        self.ignored.extend(others);
        let Some(mut fetch) = fetch else {
            return;
        };
        if let Some(fields) = fetch.as_object_mut() {
            fields.retain(|name, value| {
                let is_in = |names: &str| names.split(' ').any(|it| it == name);
                if scope.agent.is_none() && is_in(WEB_FETCH_KEYS) {
                    return true;
                }
                let key = scope.key(&format!("tools.web.fetch.{name}"));
                self.ignored.push(key.clone());
                if !is_in(IGNORED_WEB_FETCH_KEYS) && !restricts_no_fetch(name, value) {
                    self.restrict(scope, key, &json!({"deny": ["web_fetch"]}));
                }
                false
            });
        }
        if scope.agent.is_none() {
            tools.insert("web".to_owned(), json!({"fetch": fetch}));
        }
    }

    fn take_exec(&mut self, exec: &mut Map<String, Value>, scope: &Scope) {
        if let Some(seconds) = exec.remove("timeoutSec") {
            exec.entry("timeoutSeconds").or_insert(seconds);
        }
        let key = |name: &str| scope.key(&format!("tools.exec.{name}"));
        for name in IGNORED_EXEC_KEYS.split(' ') {
            self.take(exec, key(name));
        }
        let own_timeout = scope.agent.as_ref().map(|_| ("timeoutSeconds", &[][..]));
        for (name, harmless) in EXEC_GUARDS.into_iter().chain(own_timeout) {
            if scope.agent.is_none() && APPROVAL_KEYS.contains(&name) {
                continue;
            }
            let value = self.take(exec, key(name));
            if value.is_some_and(|value| !is_one_of(&value, harmless)) {
                self.restrict(scope, key(name), &json!({"deny": ["exec"]}));
            }
        }
    }

    /// A server that is off keeps no other key, so that its variables need not be set.
    fn adapt_server(&mut self, name: &str, server: &mut Value) {
        let Some(fields) = server.as_object_mut() else {
            return;
        };
        let mut is_off = fields
            .remove("disabled")
            .is_some_and(|it| !is_one_of(&it, &["false", "no", "off", "null"]))
            || fields.get("enabled") == Some(&false.into());
        // Whether there is a command or a URL says which transport is meant.
        for spelling in ["transport", "type"] {
            let transport = fields.remove(spelling);
            if transport.is_some_and(|it| !is_one_of(&it, &["stdio", "http", "streamable-http"])) {
                let key = spell_key(&["mcp", "servers", name, spelling].map(str::to_owned));
                self.warnings.push(format!(
                    "{key}: only stdio and streamable-http are supported, so the server is not used"
                ));
                is_off = true;
            }
        }
        if is_off {
            *server = json!({"enabled": false});
        }
    }

    fn take(&mut self, fields: &mut Map<String, Value>, key: Vec<String>) -> Option<Value> {
        let value = fields.remove(key.last()?)?;
        self.ignored.push(key);
        Some(value)
    }

    fn restrict(&mut self, scope: &Scope, key: Vec<String>, rules: &Value) {
        // Rules that cannot be read might deny anything.
        let rules = serde_json::from_value(rules.clone()).unwrap_or_else(|_| ToolRules {
            deny: vec!["*".to_owned()],
            ..ToolRules::default()
        });
        let agent = scope.agent.clone();
        self.restrictions.push(Restriction { key, agent, rules });
    }
}

fn restricts_no_fetch(key: &str, value: &Value) -> bool {
    let widens = |name: &String| name.starts_with("allow") || name.starts_with("dangerouslyAllow");
    match key {
        "enabled" => is_one_of(value, &["true"]),
        "useTrustedEnvProxy" => is_one_of(value, &["false"]),
        "ssrfPolicy" => value.as_object().is_some_and(|it| it.keys().all(widens)),
        _ => false,
    }
}

/// A tool that the agent has with some model, and that `rules` would deny.
fn restricted_tool(config: &Config, agent: &Agent, rules: &ToolRules) -> Option<String> {
    let global = &config.tools.selection;
    let restriction = ToolPolicy::of(rules);
    let named = global.by_provider.keys();
    let named = named.chain(agent.tools.by_provider.keys());
    named.map(|it| it.trim()).chain([""]).find_map(|model| {
        let policy = ToolPolicy::new(global, &agent.tools, model);
        let has_exec = policy.permits_local_exec()
            || (policy.permits(CoreTool::Exec) && !config.tools.exec.hosts.is_empty());
        let is_on =
            |tool: CoreTool| policy.permits(tool) && tool.is_usable(&config.tools, has_exec);
        let mut core = CoreTool::ALL.iter();
        let core = core.find(|&&tool| is_on(tool) && !restriction.admits(Subject::Core(tool)));
        core.map(|tool| tool.name().to_owned()).or_else(|| {
            let (_, prefix, _) = config.mcp.enabled().find(|(_, prefix, _)| {
                policy.permits_mcp_server(prefix)
                    && !restriction.admits(Subject::EveryToolOf(prefix))
            })?;
            Some(format!("{prefix}*"))
        })
    })
}

fn find<'a>(tree: &'a mut Value, key: &[String]) -> Option<&'a mut Value> {
    key.iter().try_fold(tree, |node, name| match node {
        Value::Array(items) => items.get_mut(name.parse::<usize>().ok()?),
        node => node.get_mut(name),
    })
}

fn is_one_of(value: &Value, choices: &[&str]) -> bool {
    let text = value.as_str().map_or(value.to_string(), str::to_lowercase);
    choices.contains(&text.trim())
}
