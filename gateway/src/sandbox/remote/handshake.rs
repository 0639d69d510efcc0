//! Each side of a connection proves that it has the token, and neither sends it.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::hmac;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::calls::VERSION;

const MIN_TOKEN_CHARS: usize = 22;
const WAIT: Duration = Duration::from_secs(5);
const GATEWAY: &[u8] = b"gateway";
const POD: &[u8] = b"sandbox";

/// A nonce, or a proof.
type Block = [u8; 32];

/// What a gateway shares with its sandbox pods.
#[derive(Clone)]
pub struct Token(Arc<str>);

impl Token {
    pub fn new(text: &str) -> anyhow::Result<Self> {
        let text = text.trim();
        anyhow::ensure!(
            text.len() >= MIN_TOKEN_CHARS,
            "CLAW_SANDBOX_TOKEN must be set to {MIN_TOKEN_CHARS} or more random characters"
        );
        Ok(Self(text.into()))
    }

    fn key(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, self.0.as_bytes())
    }

    fn proof(&self, side: &[u8], nonces: &[u8]) -> Vec<u8> {
        hmac::sign(&self.key(), &[side, nonces].concat())
            .as_ref()
            .to_vec()
    }

    fn accepts(&self, side: &[u8], nonces: &[u8], proof: &Block) -> bool {
        hmac::verify(&self.key(), &[side, nonces].concat(), proof).is_ok()
    }
}

/// The gateway's side. The error for another token has the kind `InvalidInput`.
pub async fn connect(address: SocketAddr, token: &Token) -> io::Result<TcpStream> {
    let connecting = async {
        let mut stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        if stream.read_u32().await? != VERSION {
            return Err(io::Error::other("it is no sandbox pod of this version"));
        }
        let (theirs, ours) = (read_block(&mut stream).await?, nonce()?);
        let nonces = [theirs, ours].concat();
        let reply = [ours.to_vec(), token.proof(GATEWAY, &nonces)].concat();
        stream.write_all(&reply).await?;
        let proof = read_block(&mut stream).await?;
        match token.accepts(POD, &nonces, &proof) {
            true => Ok(stream),
            false => Err(io::Error::new(
                ErrorKind::InvalidInput,
                "it has another CLAW_SANDBOX_TOKEN",
            )),
        }
    };
    timeout(WAIT, connecting).await?
}

/// The sandbox pod's side. Returns whether the peer has the token.
pub async fn admit(stream: &mut TcpStream, token: &Token) -> io::Result<bool> {
    let admitting = async {
        stream.set_nodelay(true)?;
        let ours = nonce()?;
        let greeting = [&VERSION.to_be_bytes()[..], &ours[..]].concat();
        stream.write_all(&greeting).await?;
        let nonces = [ours, read_block(stream).await?].concat();
        let proof = read_block(stream).await?;
        let is_gateway = token.accepts(GATEWAY, &nonces, &proof);
        // A stranger gets nothing against which to try tokens.
        let reply = match is_gateway {
            true => token.proof(POD, &nonces),
            false => Block::default().to_vec(),
        };
        stream.write_all(&reply).await?;
        io::Result::Ok(is_gateway)
    };
    timeout(WAIT, admitting).await?
}

async fn read_block(stream: &mut TcpStream) -> io::Result<Block> {
    let mut block = Block::default();
    stream.read_exact(&mut block).await?;
    Ok(block)
}

fn nonce() -> io::Result<Block> {
    let mut block = Block::default();
    aws_lc_rs::rand::fill(&mut block)
        .map_err(|_| io::Error::other("there are no random numbers"))?;
    Ok(block)
}
