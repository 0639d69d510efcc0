use std::process::Command;

use crate::{Port, Process, process::find_program};

/// A throwaway NATS server.
pub struct Nats {
    process: Option<Process>,
    port: Port,
    options: Vec<String>,
}

impl Nats {
    /// `options` are further flags of nats-server.
    pub fn stopped(options: &[&str]) -> Self {
        Self {
            process: None,
            port: Port::reserve(),
            options: options.iter().map(ToString::to_string).collect(),
        }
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
