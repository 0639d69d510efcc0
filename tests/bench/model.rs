//! An OpenAI-compatible model that costs little: it parses no request's JSON, and writes straight
//! to its sockets. It has to play 40,000 chunks a second on the gateway's cores.

use std::{
    fmt::Write as _,
    net::Ipv4Addr,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpSocket, TcpStream, tcp::WriteHalf},
};

use crate::script::{CHUNK_BYTES, Call, Request, Script, Write};

const HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
const EVENT_START: &str = r#"data: {"id":"chatcmpl-bench","object":"chat.completion.chunk","created":0,"model":"scripted","choices":[{"index":0,"delta":"#;
const EVENT_END: &str = ",\"finish_reason\":null}]}\n\n";
/// A long reply that is due at once goes out in writes of about this size.
const WRITE_BYTES: usize = 64 * 1024;

pub struct Model {
    port: u16,
}

impl Model {
    pub fn serve(port: u16) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
        let port = socket.local_addr()?.port();
        let listener = {
            let _inside = runtime.enter();
            socket.listen(4096)?
        };
        let accepting = async move {
            while let Ok((stream, _)) = listener.accept().await {
                // If one fails, so does the run that asked.
                tokio::spawn(answer_requests(stream));
            }
        };
        std::thread::spawn(move || runtime.block_on(accepting));
        Ok(Self { port })
    }

    pub fn url_for(&self, pod: usize) -> String {
        format!("http://127.0.0.1:{}/{pod}/v1", self.port)
    }
}

async fn answer_requests(mut stream: TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    let (input, mut output) = stream.split();
    let mut input = BufReader::new(input);
    loop {
        let (path, body) = read_request(&mut input).await?;
        // A request for a summary, or with the results of tool calls, has no live cue.
        let script = Script::cued_in(&body).unwrap_or_else(|| Script::new(1, Duration::ZERO));
        let round = script.rounds.lock().pop_front();
        if let Some(call) = round {
            let id = format!("{}r{}", script.id, script.rounds.lock().len());
            Output::begin(&mut output).end(&id, &[call], 0).await?;
            continue;
        }
        let _ = script.request.set(Request {
            pod: path.split('/').nth(1).and_then(|it| it.parse().ok()),
            bytes: body.len(),
            images: body
                .split('"')
                .filter(|it| it.starts_with("data:image/"))
                .count(),
            files: Script::files_in(&body),
        });
        drop(body);
        let played = tokio::select! {
            biased;
            played = play(&script, &mut output) => played,
            _ = input.fill_buf() => Err(anyhow!("the gateway hung up")),
        };
        let _ = script.closed.set(Instant::now());
        played?;
    }
}

/// Returns the path and the body.
async fn read_request(input: &mut (impl AsyncBufRead + Unpin)) -> Result<(String, String)> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(input.read_line(&mut head).await? > 0, "no more requests");
    }
    let path = head.split(' ').nth(1).unwrap_or_default();
    ensure!(path.ends_with("/v1/chat/completions"), "no such path");
    let mut headers = head.lines().filter_map(|line| line.split_once(':'));
    let length = headers.find(|(name, _)| name.eq_ignore_ascii_case("content-length"));
    let mut body = vec![0; length.context("no length")?.1.trim().parse()?];
    input.read_exact(&mut body).await?;
    Ok((path.into(), String::from_utf8(body)?))
}

async fn play(script: &Script, socket: &mut WriteHalf<'_>) -> Result<()> {
    let mut out = Output::begin(socket);
    if !script.start.initialized() {
        out.flush().await?;
        script.start.wait().await;
    }
    // The offset keeps streams out of lockstep.
    let origin = Instant::now() + script.gap.mul_f64(fastrand::f64());
    for index in 0..script.chunks() {
        let due = origin + script.gap * index as u32;
        if due > Instant::now() || out.unsent.len() > WRITE_BYTES {
            out.flush().await?;
            tokio::time::sleep_until(due.into()).await;
        }
        let at = Instant::now();
        script.writes.lock().push(Write { due, at });
        let chunk = &script.text()[index * CHUNK_BYTES..][..CHUNK_BYTES];
        out.event(&[r#"{"content":""#, chunk, r#""}"#, EVENT_END]);
    }
    if !script.finish.initialized() {
        out.flush().await?;
        script.finish.wait().await;
    }
    let calls = std::mem::take(&mut *script.calls.lock());
    out.end(&script.id, &calls, script.chunks()).await
}

struct Output<'a, 's> {
    socket: &'a mut WriteHalf<'s>,
    unsent: String,
}

impl<'a, 's> Output<'a, 's> {
    fn begin(socket: &'a mut WriteHalf<'s>) -> Self {
        let mut out = Self {
            socket,
            unsent: HEAD.into(),
        };
        out.event(&[r#"{"role":"assistant","content":""}"#, EVENT_END]);
        out
    }

    async fn end(&mut self, id: &str, calls: &[Call], chunks: usize) -> Result<()> {
        for (index, (name, arguments)) in calls.iter().enumerate() {
            let function = json!({"name": name, "arguments": arguments.to_string()});
            let id = format!("{id}c{index}");
            let call = json!({"index": index, "id": id, "type": "function", "function": function});
            self.event(&[&json!({"tool_calls": [call]}).to_string(), EVENT_END]);
        }
        let total = chunks + 10;
        let usage = format!(
            r#"{{"prompt_tokens":10,"completion_tokens":{chunks},"total_tokens":{total}}}"#
        );
        self.event(&[
            r#"{},"finish_reason":""#,
            if calls.is_empty() {
                "stop"
            } else {
                "tool_calls"
            },
            r#""}],"usage":"#,
            &usage,
            "}\n\ndata: [DONE]\n\n",
        ]);
        self.unsent += "0\r\n\r\n";
        self.flush().await
    }

    /// Each event is an HTTP chunk of its own, as from a real server.
    fn event(&mut self, rest: &[&str]) {
        let bytes = EVENT_START.len() + rest.iter().map(|part| part.len()).sum::<usize>();
        let _ = write!(self.unsent, "{bytes:x}\r\n{EVENT_START}");
        self.unsent.extend(rest.iter().copied().chain(["\r\n"]));
    }

    async fn flush(&mut self) -> Result<()> {
        self.socket.write_all(self.unsent.as_bytes()).await?;
        self.unsent.clear();
        Ok(())
    }
}
