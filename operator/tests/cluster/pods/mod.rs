//! What needs a kubelet, storage and an ingress controller. One release serves all namespaces.

mod chat;
mod fixture;
mod prometheus;
mod rollout;
mod sandbox;
mod talk;
mod tls;
