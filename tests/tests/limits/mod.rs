//! What a tenant may take of a pod, and that its neighbours do not notice.

mod sockets;

mod backlog;
mod batches;
mod database;
mod files;
mod memory;
mod retention;
mod storage;
mod support;
mod waits;

mod commands;
