//! The egress proxy: a command's only network. It admits listed hosts, and adds their credentials.

mod authority;
mod credential;
mod listener;
mod permit;
mod requests;

pub use listener::Proxy;
