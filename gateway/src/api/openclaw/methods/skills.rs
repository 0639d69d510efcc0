//! The skills of the caller's workspace, and why any of them is not used.

use claw_config::CoreTool;

use super::declaration::{Call, Id, Key, Payload};
use super::workspace::WORKSPACE_NAME;
use crate::domain::{Result, SKILLS_FOLDER};
use crate::workspace::SkillState;

params! {
    struct StatusParams(session_key: Option<Key>) {}
}

pub async fn status(call: Call<'_>, params: StatusParams) -> Result<impl Payload> {
    let key = match call.optional_key(&params)? {
        Some(key) => key,
        None => {
            call.settings
                .session_key(&call.caller.tenant, "main", params.agent_id.as_deref())?
        }
    };
    let (prompt, tools) = call
        .service
        .next_prompt(call.caller, call.settings, &key)
        .await?;
    let skills = prompt.files.skills.iter().map(|skill| {
        let (header, eligible) = (&skill.header, tools.can_use(skill));
        object! {
            name: header.name.clone(),
            description: header.description.clone(),
            source: "openclaw-workspace",
            shared: skill.is_shared,
            bundled: false,
            file_path: skill.path.to_string(),
            base_dir: skill.path.parent().unwrap_or_default().to_string(),
            skill_key: header.name.clone(),
            always: header.is_always_usable(),
            disabled: false,
            blocked_by_allowlist: false,
            blocked_by_agent_filter: skill.state == SkillState::NotAllowed,
            eligible,
            model_visible: eligible && !header.disable_model_invocation && tools.has(CoreTool::Read),
            user_invocable: false,
            command_visible: false,
            requirements: header.needs(),
            missing: tools.missing_for(skill),
            config_checks: [(); 0],
            install: [(); 0],
            ?problem: if let SkillState::Broken(problem) = &skill.state { Some(problem.clone()) } else { None },
        }
    });
    Ok(object! {
        agent_id: &tools.context.agent.id,
        workspace_dir: WORKSPACE_NAME,
        managed_skills_dir: SKILLS_FOLDER,
        skills: Vec::from_iter(skills),
    })
}
