//! The objects that a valid gateway should have. Nothing here reads or writes the cluster.

mod backing;
mod backup;
mod builder;
mod gateway;
mod network;
mod pod;
mod sandbox;
#[cfg(test)]
mod tests;
mod workspace;

use serde_json::Value;

use crate::object::Objects;
use crate::platform::Platform;
use crate::validate::ValidGateway;
use builder::Builder;

/// `last_good` is the config file that a pod starts on if it cannot use the newest.
pub fn build(valid: &ValidGateway, platform: &Platform, last_good: Option<Value>) -> Objects {
    let mut builder = Builder::new(valid, platform);
    if let Some(password) = &valid.postgres_password {
        builder.postgres(password);
        builder.backup();
    }
    if let Some(password) = &valid.nats_password {
        builder.nats(password);
    }
    if let (Some(sandbox), Some(token)) = (&valid.spec.sandbox, &valid.sandbox_token) {
        builder.sandbox(sandbox, token);
    }
    builder.gateway(last_good);
    builder.network();
    builder.finish()
}
