use std::process::Command;

use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::{Pod, Port, Process, eventually, process::find_program, scratch_dir};

/// A throwaway nginx that asks for a password, names the user, and takes the pods in turn.
pub struct Nginx {
    _process: Process,
    port: Port,
    _home: TempDir,
}

impl Nginx {
    /// Each user's password is their name.
    pub async fn start(pods: &[Pod], users: &[&str]) -> Self {
        let (home, port) = (scratch_dir(), Port::reserve());
        let address = port.address();
        let servers = pods.iter().map(|pod| format!("server {};", pod.address()));
        let servers = String::from_iter(servers);
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = String::from_iter(folders.map(|name| format!("{name}_temp_path {name};")));
        let config = format!(
            "daemon off; master_process off; pid pid; error_log stderr; events {{}}
            http {{
                access_log off; {folders}
                upstream pods {{ {servers} }}
                server {{
                    listen {address};
                    location / {{
                        auth_basic chat;
                        auth_basic_user_file users;
                        client_max_body_size 20m;
                        proxy_pass http://pods;
                        proxy_http_version 1.1;
                        proxy_set_header Upgrade $http_upgrade;
                        proxy_set_header Connection $http_connection;
                        proxy_set_header X-Forwarded-Host $http_host;
                        proxy_set_header X-Forwarded-Proto $scheme;
                        proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
                        proxy_set_header X-Forwarded-User $remote_user;
                    }}
                }}
            }}"
        );
        let users = users.iter().map(|user| format!("{user}:{{PLAIN}}{user}\n"));
        std::fs::write(home.path().join("users"), String::from_iter(users)).unwrap();
        std::fs::write(home.path().join("nginx.conf"), config).unwrap();
        let mut command = Command::new(find_program("nginx", ["/usr/sbin".into()]));
        let process = Process::spawn(command.args(["-c", "nginx.conf", "-p"]).arg(home.path()));
        eventually("nginx to listen", async || {
            assert!(process.is_running(), "nginx ended");
            TcpStream::connect(address).await.is_ok()
        })
        .await;
        Self {
            _process: process,
            port,
            _home: home,
        }
    }

    pub fn url(&self) -> String {
        format!("ws://{}", self.port.address())
    }
}
