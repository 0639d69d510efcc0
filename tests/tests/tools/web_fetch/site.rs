//! A web server whose responses are raw bytes.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
struct State {
    responses: HashMap<String, Vec<u8>>,
    /// The head of each connection's request, in lower case.
    requests: Vec<String>,
    open: usize,
}

pub struct Site {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    _listener: AbortOnDropHandle<()>,
}

impl Site {
    pub async fn start() -> Self {
        Self::at("127.0.0.1:0").await
    }

    pub async fn at(address: &str) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let state = Arc::<Mutex<State>>::default();
        Self {
            address: listener.local_addr().unwrap(),
            state: state.clone(),
            _listener: AbortOnDropHandle::new(tokio::spawn(async move {
                while let Ok((stream, _)) = listener.accept().await {
                    tokio::spawn(serve(stream, state.clone()));
                }
            })),
        }
    }

    /// Serves these bytes at `path`, leaves the connection open, and gives the URL.
    pub fn raw(&self, path: &str, response: impl Into<Vec<u8>>) -> String {
        (self.state.lock().responses).insert(path.to_owned(), response.into());
        format!("http://{}{path}", self.address)
    }

    /// `head` is a status, and any header lines after it.
    pub fn respond(&self, path: &str, head: &str, body: &[u8]) -> String {
        let head = format!("HTTP/1.1 {head}\r\nContent-Length: {}\r\n\r\n", body.len());
        self.raw(path, [head.as_bytes(), body].concat())
    }

    pub fn page(&self, path: &str, content_type: &str, body: impl AsRef<[u8]>) -> String {
        let head = format!("200 OK\r\nContent-Type: {content_type}");
        self.respond(path, &head, body.as_ref())
    }

    pub fn redirect(&self, path: &str, to: &str) -> String {
        let head = format!("302 Found\r\nSet-Cookie: id=1\r\nLocation: {to}");
        self.respond(path, &head, b"")
    }

    /// A response that never ends.
    pub fn stalling(&self) -> String {
        let start = "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\n\r\nThe start";
        self.raw("/stalling", start)
    }

    pub fn requests(&self) -> Vec<String> {
        self.state.lock().requests.clone()
    }

    pub async fn open_connections_become(&self, count: usize) {
        let what = format!("{count} open connections");
        claw_tests::eventually(&what, async || self.state.lock().open == count).await;
    }
}

async fn serve(stream: TcpStream, state: Arc<Mutex<State>>) {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream
        .read_line(&mut head)
        .await
        .is_ok_and(|bytes| bytes > 2)
    {}
    let response = {
        let mut state = state.lock();
        state.open += 1;
        state.requests.push(head.to_lowercase());
        let path = head.split(' ').nth(1).unwrap_or_default();
        let missing = b"HTTP/1.1 404 Obey me\r\nContent-Length: 0\r\n\r\n";
        state.responses.get(path).cloned().unwrap_or(missing.into())
    };
    let _ = stream.write_all(&response).await;
    let _ = stream.read_to_end(&mut Vec::new()).await;
    state.lock().open -= 1;
}
