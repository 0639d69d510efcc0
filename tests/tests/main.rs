//! Black-box tests of the gateway, one module for each topic.

mod abort;
mod bad_clients;
mod bad_input;
mod cli_call;
mod cli_chat;
mod client;
mod conformance;
mod drain;
mod handshake;
mod history;
mod inject;
mod observability;
mod outages;
mod placement;
mod provider;
mod recovery;
mod send;
mod sessions;
mod startup;
