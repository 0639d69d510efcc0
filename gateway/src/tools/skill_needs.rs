//! Whether a session has what a skill needs.

use claw_config::CoreTool;

use super::Toolset;
use crate::workspace::{Needs, Skill, SkillState};

impl Toolset<'_> {
    /// Programs and variables are of use only through `exec`. No setting of OpenClaw's channels or plugins exists here.
    pub fn missing_for(&self, skill: &Skill) -> Needs {
        let mut missing = skill.header.needs();
        let has_exec = self.has(CoreTool::Exec);
        // The programs of a sandbox pod cannot be seen from here, so they count as present.
        let is_remote = self.targets.uses_sandbox_pods();
        let has_program = |name: &String| {
            let folders = std::env::var_os("PATH").unwrap_or_default();
            has_exec
                && !name.contains('/')
                && (is_remote || std::env::split_paths(&folders).any(|it| it.join(name).is_file()))
        };
        missing.bins.retain(|it| !has_program(it));
        missing
            .env
            .retain(|it| !(has_exec && self.config.exec.env.contains_key(it)));
        if missing.any_bins.iter().any(has_program) {
            missing.any_bins.clear();
        }
        if missing
            .os
            .iter()
            .any(|it| it.replace("darwin", "macos") == std::env::consts::OS)
        {
            missing.os.clear();
        }
        missing
    }

    pub fn can_use(&self, skill: &Skill) -> bool {
        skill.state == SkillState::Sound
            && (skill.header.is_always_usable() || self.missing_for(skill) == Needs::default())
    }
}
