//! Which tools the settings permit. It is in this crate because loading a file also needs to know.

mod subject;
#[cfg(test)]
mod tests;

pub use subject::CoreTool;
pub(crate) use subject::{Subject, wildcard_matches};

use crate::{ToolProfile, ToolRules, ToolSelection};

/// The rules that hold for one agent with one model.
pub struct ToolPolicy<'a> {
    /// The general rules, the provider's and the channel's. A tool must pass each layer. Within a
    /// layer, the most specific rules come first.
    layers: Vec<Vec<&'a ToolRules>>,
}

impl<'a> ToolPolicy<'a> {
    /// `model` is `PROVIDER/MODEL`.
    pub fn new(global: &'a ToolSelection, agent: &'a ToolSelection, model: &str) -> Self {
        let scopes = [agent, global];
        let provider = model.split('/').next().unwrap_or(model);
        let by_provider = scopes.into_iter().flat_map(|scope| {
            [model, provider].into_iter().flat_map(|name| {
                let entries = scope.by_provider.iter();
                let named = entries.filter(move |(key, _)| key.trim().eq_ignore_ascii_case(name));
                named.map(|(_, rules)| rules)
            })
        });
        Self {
            layers: vec![
                scopes.map(|scope| &scope.rules).into(),
                by_provider.collect(),
                scopes.map(|scope| &scope.by_channel.webchat).into(),
            ],
        }
    }

    pub(crate) fn of(rules: &'a ToolRules) -> Self {
        let layers = vec![vec![rules]];
        Self { layers }
    }

    pub fn profile(&self) -> ToolProfile {
        profile_of(&self.layers[0])
    }

    /// For `exec`, whether it may run anywhere. See [`Self::permits_local_exec`].
    pub fn permits(&self, tool: CoreTool) -> bool {
        self.admits(Subject::Core(tool)) && (tool != CoreTool::WebFetch || self.asks_for(tool))
    }

    pub fn permits_local_exec(&self) -> bool {
        self.permits(CoreTool::Exec) && self.asks_for(CoreTool::Exec)
    }

    /// Whether an `allow` or `alsoAllow` entry matches the tool, other than those that stand for
    /// tools in general.
    fn asks_for(&self, tool: CoreTool) -> bool {
        let is_general =
            |entry: &str| ["*", "group:openclaw"].contains(&&*entry.trim().to_lowercase());
        let mut asked = self.layers.iter().flat_map(|layer| {
            let allowed = layer.iter().flat_map(|rules| &rules.allow);
            allowed.chain(additions_of(layer))
        });
        asked.any(|entry| !is_general(entry) && Subject::Core(tool).is_allowed_by(entry))
    }

    /// A rule may use any of the tool's `names`.
    pub fn permits_mcp_tool(&self, names: &[&str]) -> bool {
        self.admits(Subject::McpTool(names))
    }

    /// Whether a tool whose name starts with `prefix` could be permitted.
    pub fn permits_mcp_server(&self, prefix: &str) -> bool {
        self.admits(Subject::SomeToolOf(prefix))
    }

    pub(crate) fn admits(&self, subject: Subject<'_>) -> bool {
        let is_listed = |list: &[String]| list.iter().any(|entry| subject.is_allowed_by(entry));
        let passes = |rules: &&ToolRules| {
            let added = rules.also_allow.as_deref().unwrap_or_default();
            (rules.allow.is_empty() || is_listed(&rules.allow) || is_listed(added))
                && !rules.deny.iter().any(|entry| subject.is_denied_by(entry))
        };
        self.layers.iter().all(|layer| {
            (subject.is_in(profile_of(layer)) || is_listed(additions_of(layer)))
                && layer.iter().all(passes)
        })
    }
}

fn profile_of(layer: &[&ToolRules]) -> ToolProfile {
    let mut profiles = layer.iter().filter_map(|rules| rules.profile);
    profiles.next().unwrap_or_default()
}

fn additions_of<'a>(layer: &[&'a ToolRules]) -> &'a [String] {
    let mut additions = layer.iter().filter_map(|rules| rules.also_allow.as_deref());
    additions.next().unwrap_or_default()
}
