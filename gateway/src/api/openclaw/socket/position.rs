//! Follows the frame headers in a client's bytes, to find a large message before it is read.

use std::io::Cursor;

use claw_protocol::MAX_PAYLOAD;
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::OpCode;

use crate::api::budgets::SMALL_BYTES;

/// Where the bytes passed so far end, in terms of frames.
#[derive(Default)]
pub struct FramePosition {
    header: Vec<u8>,
    payload_left: u64,
    /// The size of the earlier fragments, within a fragmented message.
    fragments: Option<u64>,
    is_in_large_message: bool,
}

impl FramePosition {
    /// Returns how many of the bytes it has passed. It stops after a large message, and once before
    /// the last byte of the header that makes a message large. Then it also returns the most that
    /// the message can hold.
    pub fn advance(&mut self, bytes: &[u8]) -> (usize, Option<usize>) {
        let mut passed = 0;
        while let Some(&next) = bytes.get(passed) {
            if self.payload_left > 0 {
                let skipped = self.payload_left.min((bytes.len() - passed) as u64);
                self.payload_left -= skipped;
                passed += skipped as usize;
            } else if let Some(size) = self.pass_header_byte(next) {
                return (passed, Some(size));
            } else {
                passed += 1;
            }
            if self.is_in_large_message && self.is_between_messages() {
                self.is_in_large_message = false;
                break;
            }
        }
        (passed, None)
    }

    /// Does not pass a byte for which it returns a size.
    fn pass_header_byte(&mut self, byte: u8) -> Option<usize> {
        self.header.push(byte);
        match FrameHeader::parse(&mut Cursor::new(&self.header)) {
            Ok(None) => return None,
            Ok(Some((header, length))) if length <= MAX_PAYLOAD as u64 => {
                let is_data = matches!(header.opcode, OpCode::Data(_));
                let size = length + self.fragments.filter(|_| is_data).unwrap_or(0);
                if size > SMALL_BYTES as u64 && !self.is_in_large_message {
                    self.is_in_large_message = true;
                    self.header.pop();
                    return Some(match header.is_final {
                        true => size as usize,
                        false => MAX_PAYLOAD,
                    });
                }
                self.payload_left = length;
                if is_data {
                    self.fragments = (!header.is_final).then_some(size);
                }
            }
            // The socket fails on this header.
            _ => self.payload_left = u64::MAX,
        }
        self.header.clear();
        None
    }

    pub fn is_between_messages(&self) -> bool {
        self.header.is_empty() && self.payload_left == 0 && self.fragments.is_none()
    }
}
