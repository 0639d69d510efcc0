//! What differs between APIs, models and providers. Each row that matches applies, in order.
//!
//! A row for a family also applies to later versions, so a new model is treated like the newest
//! known one.

use std::collections::{BTreeMap, BTreeSet};

use claw_config::{Api, FLAG_PROVIDER, ThinkingFormat};

use super::discovery::Source;
use super::profile::Flag::{self, *};
use super::profile::{ImageLimits, Profile};

enum Subject {
    UsesApi(Api),
    /// A built-in provider, or an entry with its host.
    Service(&'static str),
    /// The id holds this word, and its version is at least this.
    Family(&'static str, (u32, u32)),
    /// The id starts with `o` and a digit.
    OSeries,
    AnyOf(&'static [Subject]),
    AllOf(&'static [Subject]),
}
use Subject::*;

struct Row {
    subject: Subject,
    has: &'static [Flag],
    lacks: &'static [Flag],
    window: Option<u64>,
    max_output: Option<u64>,
    efforts: Option<&'static str>,
    thinking_format: Option<ThinkingFormat>,
    images: Option<ImageLimits>,
    bare_id_prefix: Option<&'static str>,
    /// Where the server reports on its models.
    sources: Option<&'static [Source]>,
}

const fn of(subject: Subject) -> Row {
    Row {
        subject,
        has: &[],
        lacks: &[],
        window: None,
        max_output: None,
        efforts: None,
        thinking_format: None,
        images: None,
        bare_id_prefix: None,
        sources: None,
    }
}

const ANY: (u32, u32) = (0, 0);
const MESSAGES: Subject = UsesApi(Api::AnthropicMessages);
const MISTRAL: Subject = AnyOf(&[
    Service("mistral"),
    Family("stral", ANY),
    Family("xtral", ANY),
]);
const GOOGLE: Subject = AnyOf(&[UsesApi(Api::Google), Service("google")]);
const AZURE: Subject = AnyOf(&[UsesApi(Api::AzureResponses), Service("azure")]);
/// The 5 MiB that Anthropic allows an image are counted in base64.
const CLAUDE_IMAGES: ImageLimits = ImageLimits {
    count: 100,
    bytes: (5 << 20) / 4 * 3,
    side: 8000,
    side_when_many: Some((20, 2000)),
};

#[rustfmt::skip]
const TABLE: &[Row] = &[
    // APIs
    Row { has: &[Responses], ..of(AnyOf(&[UsesApi(Api::OpenAiResponses), UsesApi(Api::AzureResponses)])) },
    Row { has: &[Messages, NeedsCap, Alternates], window: Some(200_000), max_output: Some(32_000), images: Some(CLAUDE_IMAGES), sources: Some(&[Source::Anthropic]), ..of(MESSAGES) },

    // OpenAI's models
    Row { has: &[Reasons, AlwaysThinks, MaxCompletionTokens], ..of(AnyOf(&[OSeries, Family("gpt-", (5, 0))])) },
    Row { has: &[Reasons, AlwaysThinks], ..of(Family("gpt-oss", ANY)) },
    Row { efforts: Some("minimal low medium high"), ..of(Family("gpt-", (5, 0))) },
    Row { lacks: &[AlwaysThinks], efforts: Some("none low medium high"), ..of(Family("gpt-", (5, 1))) },
    Row { efforts: Some("none low medium high xhigh"), ..of(Family("gpt-", (5, 2))) },
    Row { has: &[NoEffortWithTools], ..of(Family("gpt-", (5, 4))) },
    Row { efforts: Some("none low medium high xhigh max"), ..of(Family("gpt-", (5, 6))) },
    Row { has: &[AlwaysThinks], ..of(AnyOf(&[Family("gpt-", (6, 1)), Family("astra", (6, 0)), Family("codex", (5, 1))])) },
    Row { lacks: &[Reasons, NoEffortWithTools], ..of(AllOf(&[Family("gpt-", ANY), Family("-chat", ANY)])) },

    // Anthropic's models
    Row { images: Some(CLAUDE_IMAGES), max_output: Some(4096), ..of(Family("claude", (3, 0))) },
    Row { max_output: Some(8192), ..of(Family("claude", (3, 5))) },
    Row { max_output: Some(32_000), ..of(Family("claude", (3, 7))) },
    Row { has: &[Reasons], ..of(AllOf(&[MESSAGES, Family("claude", (3, 7))])) },
    Row { max_output: Some(64_000), ..of(Family("claude", (4, 5))) },
    Row { has: &[AdaptiveThinking], efforts: Some("low medium high max"), ..of(AllOf(&[MESSAGES, Family("claude", (4, 6))])) },
    Row { efforts: Some("low medium high xhigh max"), ..of(AllOf(&[MESSAGES, Family("claude", (4, 7))])) },
    Row { has: &[ThinksByDefault], ..of(AllOf(&[MESSAGES, Family("claude", (5, 0))])) },
    Row { has: &[BindsThinking], ..of(AllOf(&[MESSAGES, Family("claude", (5, 1))])) },
    Row { has: &[OffBetweenTools], ..of(Family("sonnet", (5, 5))) },
    Row { has: &[AlwaysThinks], ..of(AnyOf(&[Family("fable", (5, 0)), Family("mythos", (5, 0)), Family("opus", (5, 5)), Family("claude", (5, 6))])) },

    // Other makers' models, wherever they are served
    Row { has: &[SignedCalls], ..of(AnyOf(&[GOOGLE, Family("gemini", (3, 0))])) },
    Row { has: &[BasicSchemas], ..of(AnyOf(&[GOOGLE, Family("gemini", ANY)])) },
    Row { has: &[NineCharacterIds, Alternates], ..of(MISTRAL) },
    Row { has: &[ReasoningOnAnswers], ..of(AnyOf(&[Service("deepseek"), Family("deepseek-reasoner", ANY), Family("deepseek-v", (4, 0))])) },

    // Providers
    Row { has: &[TakesImages], ..of(AnyOf(&[Service("openai"), Service("anthropic"), Service("xai"), Service(FLAG_PROVIDER), GOOGLE, AZURE])) },
    Row { has: &[MaxCompletionTokens], sources: Some(&[]), ..of(AnyOf(&[Service("openai"), AZURE])) },
    Row { images: Some(ImageLimits::at_most(50)), ..of(AZURE) },
    Row { sources: Some(&[]), ..of(AnyOf(&[GOOGLE, Service("xai"), Service("deepseek")])) },
    Row { has: &[Reasons, AlwaysThinks], ..of(AllOf(&[GOOGLE, AnyOf(&[Family("gemini", (2, 5)), Family("-latest", ANY)])])) },
    Row { has: &[Reasons], thinking_format: Some(ThinkingFormat::Deepseek), efforts: Some("high max"), ..of(Service("deepseek")) },
    Row { has: &[NoStreamOptions], images: Some(ImageLimits::at_most(8)), ..of(Service("mistral")) },
    Row { images: Some(ImageLimits::at_most(5)), ..of(Service("groq")) },
    Row { thinking_format: Some(ThinkingFormat::Together), ..of(Service("together")) },
    Row { lacks: &[SignedCalls, NoEffortWithTools, MaxCompletionTokens], thinking_format: Some(ThinkingFormat::Openrouter), bare_id_prefix: Some("openrouter/"), ..of(Service("openrouter")) },
    Row { sources: Some(&[Source::ModelList]), ..of(AnyOf(&[Service("openrouter"), Service("groq"), Service("mistral"), Service("together")])) },
    Row { sources: Some(&[Source::Ollama]), ..of(UsesApi(Api::Ollama)) },
];

/// The profile of the provider's model `id`, and where to ask the server for more.
pub fn look_up(
    api: Api,
    service: Option<&str>,
    provider: &str,
    id: &str,
) -> (Profile, &'static [Source]) {
    let words = |text: &str| text.split(' ').map(str::to_owned).collect();
    let mut sources: &[Source] = &[Source::Ollama, Source::LlamaCpp, Source::ModelList];
    let mut profile = Profile {
        provider: provider.to_owned(),
        id: id.to_owned(),
        flags: BTreeSet::new(),
        window: 128_000,
        max_output: None,
        cap: None,
        efforts: words("low medium high"),
        effort_map: BTreeMap::new(),
        thinking_format: ThinkingFormat::default(),
        images: ImageLimits::at_most(100),
        max_tools: usize::MAX,
        refused_tools: Vec::new(),
        refused_keywords: Vec::new(),
        bare_id_prefix: "",
    };
    let id = id.rsplit('/').next().unwrap_or(id).to_lowercase();
    for row in TABLE.iter().filter(|row| row.subject.is(api, service, &id)) {
        profile.flags.extend(row.has);
        profile.flags.retain(|flag| !row.lacks.contains(flag));
        profile.window = row.window.unwrap_or(profile.window);
        profile.max_output = row.max_output.or(profile.max_output);
        profile.efforts = row.efforts.map_or(profile.efforts, words);
        profile.thinking_format = row.thinking_format.unwrap_or(profile.thinking_format);
        profile.images = row.images.unwrap_or(profile.images);
        profile.bare_id_prefix = row.bare_id_prefix.unwrap_or(profile.bare_id_prefix);
        sources = row.sources.unwrap_or(sources);
    }
    (profile, sources)
}

impl Subject {
    fn is(&self, api: Api, service: Option<&str>, id: &str) -> bool {
        match self {
            UsesApi(own) => *own == api,
            Service(name) => service == Some(name),
            Family(word, least) => id.contains(word) && version(id) >= *least,
            OSeries => matches!(id.as_bytes(), [b'o', b'1'..=b'9', ..]),
            AnyOf(subjects) => subjects.iter().any(|it| it.is(api, service, id)),
            AllOf(subjects) => subjects.iter().all(|it| it.is(api, service, id)),
        }
    }
}

/// `claude-opus-4-6` is (4, 6), and `deepseek-v4` is (4, 0). A date, a size such as `20b`, and
/// Azure's `35` for 3.5 are not read as versions.
fn version(id: &str) -> (u32, u32) {
    let number = |part: &str| {
        let digits = part.trim_start_matches('v').trim_end_matches('o');
        digits.parse().ok().filter(|number| *number < 20)
    };
    let mut parts = id.split(['-', '.', '_', ':', '@']);
    let major = parts.find_map(number).unwrap_or(0);
    (major, parts.next().and_then(number).unwrap_or(0))
}
