//! The providers that need no entry under `models.providers`, and the API that each entry speaks.

use strum::{EnumString, VariantNames};
use url::Url;

use crate::{ECHO_MODEL, ModelsConfig, ProviderConfig, Secret};

/// The APIs, as OpenClaw names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, VariantNames)]
#[strum(ascii_case_insensitive)]
pub enum Api {
    #[strum(serialize = "openai-completions")]
    OpenAiCompletions,
    #[strum(serialize = "openai-responses")]
    OpenAiResponses,
    #[strum(serialize = "azure-openai-responses")]
    AzureResponses,
    #[strum(serialize = "anthropic-messages")]
    AnthropicMessages,
    #[strum(serialize = "google-generative-ai")]
    Google,
    #[strum(serialize = "ollama")]
    Ollama,
}

pub(crate) struct BuiltIn {
    pub name: &'static str,
    api: Api,
    /// Empty where each customer has an address of their own. A plain `http://` one needs no key.
    base_url: &'static str,
    key_variables: &'static [&'static str],
}

#[rustfmt::skip]
const BUILT_IN: [BuiltIn; 13] = {
    use Api::*;
    const fn row(name: &'static str, api: Api, base_url: &'static str, key_variables: &'static [&'static str]) -> BuiltIn {
        BuiltIn { name, api, base_url, key_variables }
    }
    [
        row("anthropic", AnthropicMessages, "https://api.anthropic.com", &["ANTHROPIC_API_KEY"]),
        row("azure", AzureResponses, "", &["AZURE_OPENAI_API_KEY"]),
        row("deepseek", OpenAiCompletions, "https://api.deepseek.com", &["DEEPSEEK_API_KEY"]),
        row("google", Google, "https://generativelanguage.googleapis.com/v1beta", &["GEMINI_API_KEY", "GOOGLE_API_KEY"]),
        row("groq", OpenAiCompletions, "https://api.groq.com/openai/v1", &["GROQ_API_KEY"]),
        row("lmstudio", OpenAiCompletions, "http://localhost:1234/v1", &["LM_API_TOKEN"]),
        row("mistral", OpenAiCompletions, "https://api.mistral.ai/v1", &["MISTRAL_API_KEY"]),
        row("ollama", Ollama, "http://127.0.0.1:11434", &["OLLAMA_API_KEY"]),
        row("openai", OpenAiResponses, "https://api.openai.com/v1", &["OPENAI_API_KEY"]),
        row("openrouter", OpenAiCompletions, "https://openrouter.ai/api/v1", &["OPENROUTER_API_KEY"]),
        row("together", OpenAiCompletions, "https://api.together.xyz/v1", &["TOGETHER_API_KEY"]),
        row("vllm", OpenAiCompletions, "http://127.0.0.1:8000/v1", &["VLLM_API_KEY"]),
        row("xai", OpenAiResponses, "https://api.x.ai/v1", &["XAI_API_KEY"]),
    ]
};
const AZURE_DOMAINS: [&str; 3] = [
    ".openai.azure.com",
    ".cognitiveservices.azure.com",
    ".services.ai.azure.com",
];

pub(crate) fn built_in(name: &str) -> Option<&'static BuiltIn> {
    BUILT_IN
        .iter()
        .find(|known| known.name.eq_ignore_ascii_case(name))
}

impl BuiltIn {
    fn url_variable(&self) -> String {
        match self.api {
            Api::AzureResponses => "AZURE_OPENAI_ENDPOINT".to_owned(),
            _ => format!("{}_BASE_URL", self.name.to_ascii_uppercase()),
        }
    }

    fn is_hosted_at(&self, host: &str) -> bool {
        match self.api {
            Api::AzureResponses => AZURE_DOMAINS.iter().any(|domain| host.ends_with(domain)),
            _ => self.base_url.split('/').nth(2) == Some(host),
        }
    }
}

impl ProviderConfig {
    /// Fills in a built-in provider's key and URL, from its variables or its usual address.
    pub fn complete(
        &mut self,
        name: &str,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<(), String> {
        if let Some(why) = &self.unavailable {
            return Err(why.clone());
        }
        // Deployment templates often leave a variable empty, so blank counts as unset.
        self.api_key.take_if(|key| key.expose().trim().is_empty());
        let Some(known) = built_in(name) else {
            return Ok(());
        };
        // OpenClaw's onboarding writes the variable's name in place of a key.
        self.api_key
            .take_if(|key| known.key_variables.contains(&key.expose()));
        let variable = |name: &str| env(name).filter(|it| !it.trim().is_empty());
        let from_variable = known.key_variables.iter().find_map(|name| variable(name));
        self.api_key = self.api_key.take().or(from_variable.map(Secret::from));
        self.base_url = self.base_url.take().or(variable(&known.url_variable()));
        if self.base_url.is_some() {
            return Ok(());
        }
        if known.base_url.is_empty() {
            return Err(format!("{} is not set", known.url_variable()));
        }
        if known.base_url.starts_with("https:") && self.api_key.is_none() && self.headers.is_empty()
        {
            return Err(format!("{} is not set", known.key_variables.join(" or ")));
        }
        self.base_url = Some(known.base_url.to_owned());
        Ok(())
    }

    /// Which built-in provider this is, by its host or else by its `name`.
    pub fn service(&self, name: &str) -> Option<&'static str> {
        let url = self.url();
        let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
        let by_host = BUILT_IN.iter().find(|known| known.is_hosted_at(host));
        by_host.or(built_in(name)).map(|known| known.name)
    }

    /// The API of the provider called `name`, or why it cannot be used.
    pub fn usable_api(&self, name: &str) -> Result<Api, String> {
        let api = match &self.api {
            Some(written) => parse_api(written)?,
            None => self.default_api(name),
        };
        if self.base_url.is_none() && built_in(name).is_none() {
            return Err("it has no baseUrl".to_owned());
        }
        Ok(api)
    }

    /// Azure, Google and Ollama are recognised by their own paths. Any other path belongs to a
    /// proxy or a dated Azure deployment, which serves chat completions.
    fn default_api(&self, name: &str) -> Api {
        let api = match self.service(name) {
            Some("azure") => Some(Api::AzureResponses),
            Some("openai") => Some(Api::OpenAiResponses),
            _ => built_in(name).map(|known| known.api),
        };
        let url = self.url();
        let path = url.as_ref().map_or("", Url::path).trim_end_matches('/');
        let own_paths: &[&str] = match api {
            Some(Api::AzureResponses) => &["/openai", "/openai/v1"],
            Some(Api::Google) => &["/v1beta", "/v1beta/openai"],
            Some(Api::Ollama) => &[],
            _ => &[""],
        };
        api.filter(|_| path.is_empty() || own_paths.iter().any(|own| path.ends_with(own)))
            .unwrap_or(Api::OpenAiCompletions)
    }

    fn url(&self) -> Option<Url> {
        self.base_url.as_deref()?.parse().ok()
    }
}

fn parse_api(written: &str) -> Result<Api, String> {
    written.trim().parse().map_err(|_| {
        let names = Api::VARIANTS.join(", ");
        format!("its api, {written:?}, is not one of {names}")
    })
}

impl ModelsConfig {
    /// Splits `provider/id` into the provider's name and the id. A bare id, which may itself hold
    /// slashes, belongs to the one provider that lists it, or else to the only provider.
    pub fn resolve<'a>(&'a self, reference: &'a str) -> Result<(&'a str, &'a str), String> {
        let reference = reference.trim();
        let configured = || self.providers.keys().map(String::as_str);
        let lists_it = |name: &&str| {
            self.providers[*name]
                .models
                .iter()
                .any(|model| model.id == reference)
        };
        let listing: Vec<&str> = configured().filter(lists_it).collect();
        if let Some((prefix, id)) = reference.split_once('/') {
            // A router lists ids such as `deepseek/deepseek-chat`, which then do not mean the
            // built-in provider.
            let is_meant =
                |name: &&str| listing.is_empty() || matches!(*name, "openai" | "anthropic");
            let named = configured().find(|name| name.eq_ignore_ascii_case(prefix));
            if let Some(name) = named.or(built_in(prefix).map(|it| it.name).filter(is_meant)) {
                return match id {
                    "" => Err(format!("{reference:?} lacks the model's id")),
                    _ => Ok((name, id)),
                };
            }
        }
        match (listing.as_slice(), reference.split_once('/')) {
            ([name], _) => Ok((name, reference)),
            ([first, second, ..], _) => Err(format!(
                "both {first:?} and {second:?} have a model {reference:?}: write PROVIDER/MODEL"
            )),
            ([], None | Some((ECHO_MODEL, ECHO_MODEL)))
                if reference.rsplit('/').next() == Some(ECHO_MODEL) =>
            {
                Ok((ECHO_MODEL, ECHO_MODEL))
            }
            ([], Some((prefix, _))) => Err(format!(
                "there is no provider {prefix:?} under models.providers"
            )),
            ([], None) => match configured().next() {
                Some(only) if self.providers.len() == 1 && !reference.is_empty() => {
                    Ok((only, reference))
                }
                _ => Err(format!(
                    "no provider lists a model {reference:?}: write PROVIDER/MODEL"
                )),
            },
        }
    }
}
