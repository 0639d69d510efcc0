//! The system prompt. It holds no time of day, path of the pod or id, and what is the same for all
//! users comes first. So the same files give the same bytes on every pod and turn, which providers' caches need.

use claw_config::CoreTool;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use pulldown_cmark_escape::escape_html_body_text;
use serde_json::json;

use crate::domain::{RunOptions, Starter, USER_FILE};
use crate::tools::Toolset;
use crate::workspace::{PromptFiles, Skill};

const PREAMBLE: &str =
    "You are a helpful assistant, talking with the user in a chat that renders Markdown.";
const WORKSPACE: &str = "# Workspace\n\nYou and the user share a workspace of files, which lasts across chats. What they attach is in uploads/. \
    To give them a file from it, put MEDIA:<its path> on a line of its own in your answer.";
const MEMORY: &str = "In later chats you know only what is in the workspace. When asked to remember something, append it to MEMORY.md \
    before you say that you will. Keep MEMORY.md and USER.md short, since you always see them, and put longer notes in memory/YYYY-MM-DD.md.";
const SKILLS: &str = "# Skills\n\nWhen a task fits one of these skills, first read the file at its location, and follow it. \
    Paths in it start at its folder.\n\n<available_skills>\n";
const CUT_NOTICE: &str = "## Bootstrap Context Notice\n\nSome of the workspace's files were too long, and are cut short or left out above.";
const MAX_SKILLS: usize = 150;
const MAX_SKILLS_CHARS: usize = 18_000;

pub struct SystemPrompt {
    pub files: PromptFiles,
    pub time_zone: String,
    /// Who the user is, today's date, and an API client's instructions. It is fixed for the turn, also past midnight.
    ending: String,
}

impl SystemPrompt {
    /// `default_zone` holds unless the user's client or their `USER.md` names one.
    pub fn new(files: PromptFiles, options: &RunOptions, default_zone: Option<&str>) -> Self {
        let in_file = files
            .start_up
            .iter()
            .find(|it| it.path.as_str() == USER_FILE)
            .and_then(|it| zone_in(&it.kept));
        let named = |name: Option<&str>| TimeZone::get(name?.trim()).ok();
        let zone = named(options.time_zone.as_deref())
            .or(in_file)
            .or_else(|| named(default_zone));
        let zone = zone.unwrap_or(TimeZone::UTC);
        let time_zone = zone.iana_name().unwrap_or("UTC").to_owned();
        let now = Timestamp::now().to_zoned_datetime(zone);
        let user = match &options.user {
            None => String::new(),
            Some(Starter { shares_tenant: true, .. }) => "Several people share this chat, its files and its memory. Each message names its sender. ".to_owned(),
            Some(Starter { name, .. }) => format!("The user is signed in as {}. ", json!(name)),
        };
        let mut ending = format!(
            "# Context\n\n{user}{}",
            now.strftime("Today is %A, %Y-%m-%d, in the user's time zone, %:Q (UTC%:z).")
        );
        if let Some(client) = options
            .client
            .as_ref()
            .filter(|it| !it.instructions.is_empty())
        {
            ending.extend([
                "\n\n# Instructions from the user's application\n\n",
                &client.instructions,
            ]);
        }
        let ending = match &options.channel_prompt {
            Some(prompt) => format!("# Channel\n\n{prompt}\n\n{ending}"),
            None => ending,
        };
        Self {
            files,
            time_zone,
            ending,
        }
    }

    pub fn text(&self, tools: &Toolset<'_>) -> String {
        let mut parts = vec![PREAMBLE.to_owned()];
        if tools.has(CoreTool::Read) || tools.has(CoreTool::Write) {
            parts.push(WORKSPACE.to_owned());
        }
        if tools.has(CoreTool::Write) {
            parts.push(MEMORY.to_owned());
        }
        let (listed, left_out) = self.skills(tools);
        if !listed.is_empty() {
            let more = (left_out > 0).then(|| format!("\n{left_out} more skills are in skills/."));
            parts.push(format!(
                "{SKILLS}{}</available_skills>{}",
                listed.concat(),
                more.unwrap_or_default()
            ));
        }
        let files = &self.files.start_up;
        if files.iter().any(|file| file.chars > 0) {
            parts.push("# Project Context".to_owned());
        }
        parts.extend(
            files
                .iter()
                .filter(|it| it.kept_chars > 0)
                .map(|it| format!("## {}\n\n{}", it.path, it.kept)),
        );
        if files.iter().any(|file| file.kept_chars < file.chars) {
            parts.push(CUT_NOTICE.to_owned());
        }
        parts.extend(tools.advice_on_accounts());
        parts.push(self.ending.clone());
        parts.join("\n\n")
    }

    /// The entries that the prompt has room for, and how many more there are.
    pub fn skills(&self, tools: &Toolset<'_>) -> (Vec<String>, usize) {
        let is_offered = |it: &&Skill| {
            tools.has(CoreTool::Read) && !it.header.disable_model_invocation && tools.can_use(it)
        };
        let mut entries =
            Vec::from_iter(self.files.skills.iter().filter(is_offered).map(skill_entry));
        let (all, mut chars) = (entries.len(), 0);
        entries.truncate(MAX_SKILLS);
        entries.retain(|entry| {
            chars += entry.chars().count();
            chars <= MAX_SKILLS_CHARS
        });
        let left_out = all - entries.len();
        (entries, left_out)
    }
}

fn skill_entry(skill: &Skill) -> String {
    let [name, description, location] = [
        &skill.header.name,
        &skill.header.description,
        skill.path.as_str(),
    ]
    .map(|text| {
        let mut escaped = String::new();
        escape_html_body_text(&mut escaped, text).expect("a string takes any text");
        escaped
    });
    format!(
        "<skill><name>{name}</name><description>{description}</description><location>{location}</location></skill>\n"
    )
}

/// From a line such as `- **Timezone:** Europe/Berlin`, as in OpenClaw's template.
fn zone_in(text: &str) -> Option<TimeZone> {
    text.lines().find_map(|line| {
        let (label, value) = line.split_once(':')?;
        label
            .to_lowercase()
            .replace(' ', "")
            .contains("timezone")
            .then_some(())?;
        let words = value.split(|c: char| !(c.is_ascii_alphanumeric() || "/_+-".contains(c)));
        words
            .filter(|it| it.contains('/') || *it == "UTC")
            .find_map(|it| TimeZone::get(it).ok())
    })
}
