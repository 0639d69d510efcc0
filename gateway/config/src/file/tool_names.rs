//! Warnings about rules that match nothing, since a misspelt `deny` denies nothing.

use crate::error::spell_key;
use crate::policy::Subject;
use crate::providers::built_in;
use crate::{Config, CoreTool, ECHO_MODEL, FLAG_PROVIDER, ToolRules};

pub fn warnings(config: &Config) -> Vec<String> {
    let agents = config.agents.declared();
    let of_agents = agents.iter().map(|agent| {
        let key = format!("{}.tools", spell_key(&agent.key));
        (key, &agent.entry.tools)
    });
    let mut warnings = Vec::new();
    for (key, selection) in [("tools".to_owned(), &config.tools.selection)]
        .into_iter()
        .chain(of_agents)
    {
        warnings.extend(unmatched(config, &key, &selection.rules));
        let channel = format!("{key}.byChannel.webchat");
        warnings.extend(unmatched(config, &channel, &selection.by_channel.webchat));
        for (model, rules) in &selection.by_provider {
            let key = format!("{key}.byProvider.{}", model.escape_debug());
            warnings.extend(unmatched(config, &key, rules));
            if !has_provider(config, model.split('/').next().unwrap_or(model)) {
                warnings.push(format!("{key}: there is no such provider"));
            }
        }
    }
    warnings
}

fn has_provider(config: &Config, name: &str) -> bool {
    let configured = config.models.providers.keys().map(String::as_str);
    let mut known = configured.chain([ECHO_MODEL, FLAG_PROVIDER]);
    built_in(name.trim()).is_some() || known.any(|known| known.eq_ignore_ascii_case(name.trim()))
}

fn unmatched(config: &Config, key: &str, rules: &ToolRules) -> Vec<String> {
    let prefixes: Vec<_> = config.mcp.enabled().map(|(_, prefix, _)| prefix).collect();
    let matches_nothing = |entry: &&String| {
        let core = CoreTool::ALL.iter().map(|&tool| Subject::Core(tool));
        let mut subjects = core.chain(prefixes.iter().map(|it| Subject::SomeToolOf(it)));
        !subjects.any(|subject| subject.is_allowed_by(entry))
    };
    let lists = [
        ("allow", &rules.allow[..]),
        ("alsoAllow", rules.also_allow.as_deref().unwrap_or_default()),
        ("deny", &rules.deny[..]),
    ];
    let warnings = lists.into_iter().filter_map(|(list, entries)| {
        let unused: Vec<_> = entries.iter().filter(matches_nothing).collect();
        (!unused.is_empty()).then(|| format!("{key}.{list}: no tool here matches {unused:?}"))
    });
    warnings.collect()
}
