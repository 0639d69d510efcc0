//! The memory that a pod's budgets of bytes are parts of.

use claw_config::LimitsConfig;
use sysinfo::{MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

/// Without a cgroup's limit, the machine's memory is not the pod's alone.
const WITHOUT_A_LIMIT: u64 = 2 << 30;

#[derive(Clone, Copy)]
pub struct Memory(usize);

impl Memory {
    /// `gateway.limits.memoryBytes`, or else the limit of the process's cgroup.
    pub fn of_pod(limits: &LimitsConfig) -> Self {
        let bytes = limits
            .memory_bytes
            .or_else(available)
            .unwrap_or(WITHOUT_A_LIMIT);
        Self(bytes.try_into().unwrap_or(usize::MAX))
    }

    /// The bytes in one of so many equal parts.
    pub fn part(self, parts: usize) -> usize {
        self.0 / parts
    }
}

fn available() -> Option<u64> {
    let (mut system, own) = (
        System::new().ok()?,
        sysinfo::Pid::from_u32(std::process::id()),
    );
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[own]),
        false,
        ProcessRefreshKind::nothing(),
    );
    let (machine, cgroup) = (system.total_memory(), system.process(own)?.cgroup_limits());
    Some(match cgroup.map(|it| it.total_memory) {
        Some(limit) if limit < machine => limit,
        _ => machine.min(WITHOUT_A_LIMIT),
    })
}
