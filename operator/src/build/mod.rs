//! The objects that a valid gateway should have. Nothing here reads or writes the cluster.

mod backing;
mod builder;
mod gateway;
mod network;
mod pod;
mod sandbox;
#[cfg(test)]
mod tests;
mod workspace;

use crate::object::Objects;
use crate::validate::ValidGateway;
use builder::Builder;

pub fn build(valid: &ValidGateway) -> Objects {
    let mut builder = Builder::new(valid);
    if let Some(password) = &valid.postgres_password {
        builder.postgres(password);
    }
    if let Some(password) = &valid.nats_password {
        builder.nats(password);
    }
    if let (Some(sandbox), Some(token)) = (&valid.spec.sandbox, &valid.sandbox_token) {
        builder.sandbox(sandbox, token);
    }
    builder.gateway();
    builder.network();
    builder.finish()
}
