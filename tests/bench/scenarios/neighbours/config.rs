//! The tenants, their users and their limits.

use std::time::Duration;

use serde_json::{Value, json};

pub const MIB: u64 = 1 << 20;
pub const POD_MEMORY: u64 = 512 * MIB;

pub const OTHER_TENANTS: [&str; 4] = ["north", "east", "south", "west"];
pub const USERS_OF_ANOTHER: usize = 3;
pub const NOISY: &str = "noisy";
/// A second noisy tenant, whose storage is quick to fill.
pub const FILLING: &str = "filling";
pub const FILLING_FILE_BYTES: usize = 4 * MIB as usize;
const FILES_THAT_FILL: usize = 128;
const NOISY_USERS: usize = 200;
/// The photos alone can pass the default, and the later loads would then only be refused.
const NOISY_STORAGE: u64 = 64 << 30;

/// `--scale`. At a tenth, the loads have a tenth of the clients, who each do the same.
#[derive(Clone, Copy)]
pub struct Scale(pub f64);

impl Scale {
    pub fn count(self, full: usize) -> usize {
        ((full as f64 * self.0) as usize).max(2)
    }

    pub fn size(self, full: usize) -> usize {
        ((full as f64 * self.of_sizes()) as usize).max(2)
    }

    pub fn seconds(self, full: f64) -> Duration {
        Duration::from_secs_f64(full * self.of_sizes())
    }

    fn of_sizes(self) -> f64 {
        (self.0 * 10.0).min(1.0)
    }

    /// The `maxStorageBytes` of [`FILLING`].
    pub fn storage_limit(self) -> usize {
        self.count(FILES_THAT_FILL) * self.size(FILLING_FILE_BYTES)
    }
}

/// Its user's name, too.
pub fn token(tenant: &str, user: usize) -> String {
    format!("{tenant}-{}", user % NOISY_USERS)
}

pub fn config(scale: Scale) -> Value {
    let others = OTHER_TENANTS.map(|tenant| (tenant, USERS_OF_ANOTHER));
    let tenants = others
        .into_iter()
        .chain([(NOISY, NOISY_USERS), (FILLING, NOISY_USERS)]);
    let tokens = tenants.flat_map(|(tenant, users)| {
        (0..users).map(move |user| {
            let token = token(tenant, user);
            json!({"name": token, "token": token, "tenant": tenant, "scopes": ["operator.write"]})
        })
    });
    let model = json!({"id": "scripted", "input": ["text", "image"], "contextWindow": 200_000});
    json!({
        "gateway": {"auth": {"tokens": Vec::from_iter(tokens)}},
        "models": {"providers": {
            "bench": {"api": "openai-completions", "baseUrl": "${MODEL_URL}", "models": [model]},
        }},
        "agents": {"defaults": {"model": "bench/scripted"}},
        "tools": {"alsoAllow": ["exec"], "exec": {"tenants": [NOISY]}},
        "tenants": {"entries": {
            NOISY: {"maxStorageBytes": NOISY_STORAGE},
            FILLING: {"maxStorageBytes": scale.storage_limit()},
        }},
    })
}
