//! What a tenant may take of a pod, and that its neighbours do not notice.

mod sockets;

mod files;
mod storage;

mod commands;
