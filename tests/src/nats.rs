use std::process::Command;

use crate::{Port, Process, process::find_program};

/// A throwaway NATS server.
pub struct Nats {
    process: Option<Process>,
    port: Port,
    cluster_port: Option<Port>,
    options: Vec<String>,
}

impl Nats {
    /// `options` are further flags of nats-server.
    pub fn stopped(options: &[&str]) -> Self {
        Self {
            process: None,
            port: Port::reserve(),
            cluster_port: None,
            options: options.iter().map(ToString::to_string).collect(),
        }
    }

    /// Servers that form one cluster. Each also gets its own `options`.
    pub async fn cluster(options: &[&[&str]]) -> Vec<Self> {
        let ports = Vec::from_iter(options.iter().map(|_| Port::reserve()));
        let urls = Vec::from_iter(ports.iter().map(|it| format!("nats://{}", it.address())));
        let mut servers = Vec::new();
        for ((port, url), options) in ports.into_iter().zip(&urls).zip(options) {
            // Clients must keep to the addresses that they were given, which may be relays.
            let own = [
                "--cluster_name",
                "test",
                "--no_advertise",
                "--cluster",
                url,
                "--routes",
                &urls.join(","),
            ];
            let server = servers.push_mut(Self::stopped(&[&own, *options].concat()));
            server.cluster_port = Some(port);
            server.start().await;
        }
        servers
    }

    pub async fn running() -> Self {
        let mut server = Self::stopped(&[]);
        server.start().await;
        server
    }

    pub async fn start(&mut self) {
        let mut command = Command::new(find_program("nats-server", ["/usr/sbin".into()]));
        command.args(["--addr", "127.0.0.1", "--port", &self.port.number()]);
        let process = Process::spawn(command.args(&self.options));
        process.prints("Server is ready").await;
        self.process = Some(process);
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    pub fn process_id(&self) -> Option<u32> {
        self.process.as_ref().map(Process::id)
    }

    pub fn url(&self) -> String {
        format!("nats://{}", self.port.address())
    }
}
