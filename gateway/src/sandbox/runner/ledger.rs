//! Adds up what the running commands use, for each tenant and for the pod.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::messages::Limits;
use crate::confine::Usage;

#[derive(Clone)]
pub struct Ledger {
    pub limits: Limits,
    /// Each command's tenant and use.
    accounts: Arc<Mutex<HashMap<u64, (String, Usage)>>>,
}

/// One command's part, until it is dropped.
pub struct Account {
    ledger: Ledger,
    id: u64,
    tenant: String,
}

impl Ledger {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            accounts: Arc::default(),
        }
    }

    pub fn open(&self, tenant: &str) -> Account {
        Account {
            ledger: self.clone(),
            id: fastrand::u64(..),
            tenant: tenant.to_owned(),
        }
    }

    pub fn disk_bytes(&self) -> u64 {
        self.accounts
            .lock()
            .values()
            .map(|(_, it)| it.disk_bytes)
            .sum()
    }
}

impl Account {
    /// Fails if something grows past a limit, with words that complete "it needed more than".
    pub fn set(&self, usage: Usage) -> Result<(), String> {
        type Measure = (&'static str, fn(&Usage) -> u64, u32);
        let measures: [Measure; 3] = [
            ("MiB of memory", |it| it.memory_bytes, 20),
            ("MiB of disk", |it| it.disk_bytes, 20),
            ("processes and threads", |it| it.tasks, 0),
        ];
        let (mut accounts, limits) = (self.ledger.accounts.lock(), &self.ledger.limits);
        let before = accounts
            .get(&self.id)
            .map(|(_, it)| *it)
            .unwrap_or_default();
        for (unit, of, shift) in measures {
            if of(&usage) <= of(&before) {
                continue;
            }
            let (mut tenant, mut pod) = (of(&usage), of(&usage));
            for (_, (name, other)) in accounts.iter().filter(|(id, _)| **id != self.id) {
                pod = pod.saturating_add(of(other));
                if *name == self.tenant {
                    tenant = tenant.saturating_add(of(other));
                }
            }
            for (sum, limit, whose) in [
                (tenant, of(&limits.share), "this user's commands"),
                (pod, of(&limits.total), "all of the gateway's commands"),
            ] {
                if sum > limit {
                    return Err(format!(
                        "the {} {unit} that {whose} may use together",
                        limit >> shift
                    ));
                }
            }
        }
        accounts.insert(self.id, (self.tenant.clone(), usage));
        Ok(())
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.ledger.accounts.lock().remove(&self.id);
    }
}
