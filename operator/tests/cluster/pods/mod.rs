//! What needs a kubelet, storage and an ingress controller. One release serves all namespaces.

mod backup;
mod chat;
mod chatter;
mod fixture;
mod prometheus;
mod reload;
mod rollout;
mod sandbox;
mod talk;
mod tls;
mod upgrade;
