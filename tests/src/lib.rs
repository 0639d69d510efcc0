//! What the black-box tests run on: real processes, and a scripted model.

mod cgroup;
mod client;
mod deployment;
mod device;
mod json;
mod many_tenants;
pub mod model;
mod namespace;
mod nats;
mod nginx;
mod pod;
mod port;
pub mod postgres;
mod process;
mod relay;
mod scratch;
mod socket;
mod sshd;
mod tls;
mod wait;

pub use cgroup::Cgroup;
pub use client::{Client, Run};
pub use deployment::{Deployment, Plan, Shape, TOKEN};
pub use device::Device;
pub use json::{assert_has, error_of, has, id_of, items, text_of, texts};
pub use many_tenants::many_tenants;
pub use namespace::is_in_own_network;
pub use nats::Nats;
pub use nginx::Nginx;
pub use nix::sys::signal::Signal;
pub use pod::{Pod, claw_gateway};
pub use port::Port;
pub use process::Process;
pub use relay::{Direction, Relay};
pub use scratch::{open_dir, open_root, scratch_dir};
pub use socket::{Socket, connect_params};
pub use sshd::Sshd;
pub use tls::PrivateCa;
pub use wait::{PATIENCE, eventually, patiently};

/// A lower-case name that no other test uses, for a key or a database.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}_{}", uuid::Uuid::new_v4().simple())
}

/// The canonical key of a session that does not exist yet.
pub fn new_session() -> String {
    unique("agent:main:test")
}
