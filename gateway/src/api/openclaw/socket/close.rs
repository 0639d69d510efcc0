//! Why a socket ends.

use std::io;

use tokio_tungstenite::tungstenite::Error;

/// The code and the reason with which a socket ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{1} ({0})")]
pub struct Close(pub u16, pub &'static str);

impl Close {
    pub const NORMAL: Self = Self(1000, "");
    pub const HANDSHAKE_TIMEOUT: Self = Self(1000, "handshake timeout");
    pub const NOT_JSON: Self = Self(1000, "the first frame is not JSON");
    pub const SILENT: Self = Self(1001, "pings went unanswered");
    pub const PROTOCOL_MISMATCH: Self = Self(1002, "protocol mismatch");
    pub const BROKEN_FRAME: Self = Self(1002, "broken frame");
    pub const BINARY: Self = Self(1003, "only text frames are accepted");
    pub const NOT_UTF8: Self = Self(1007, "text is not UTF-8");
    pub const REFUSED: Self = Self(1008, "connect refused");
    pub const EXPIRED: Self = Self(1008, "token expired");
    pub const REVOKED: Self = Self(1008, "access changed");
    pub const SLOW: Self = Self(1008, "slow consumer");
    pub const STALLED: Self = Self(1008, "message stalled");
    pub const TOO_LARGE: Self = Self(1009, "frame too large");
    pub const RESTART: Self = Self(1012, "service restart");
    pub const TRY_LATER: Self = Self(1013, "try again later");
}

impl From<Error> for Close {
    fn from(error: Error) -> Self {
        match error {
            Error::Capacity(_) => Self::TOO_LARGE,
            Error::Io(error) if error.kind() == io::ErrorKind::TimedOut => Self::SLOW,
            Error::Io(error) => error.downcast().unwrap_or(Self::NORMAL),
            Error::WriteBufferFull(_) => Self::SLOW,
            Error::Utf8(_) => Self::NOT_UTF8,
            Error::Protocol(_) => Self::BROKEN_FRAME,
            _ => Self::NORMAL,
        }
    }
}
