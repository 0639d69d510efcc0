//! Assembles the text of a session's runs from pieces that may be lost, late or repeated.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use super::{RunEnd, Text};
use crate::cluster::{Bus, Order, TextPiece};
use crate::domain::SessionKey;

/// This is more than can end at once: a turn, its queue and its background runs.
const ENDED_RUNS_KEPT: usize = 64;
const RESEND_INTERVAL: Duration = Duration::from_millis(500);

/// One session's runs, by their rows.
#[derive(Default)]
pub struct LiveRuns {
    open: HashMap<i64, LiveText>,
    /// Late pieces of these runs are ignored.
    ended: VecDeque<i64>,
}

#[derive(Default)]
pub struct LiveText {
    epoch: i64,
    seq: i64,
    text: String,
    /// How much of `text` followers have, or `None` if they may have another text.
    delivered_len: Option<usize>,
    resend_asked: Option<Instant>,
}

impl LiveRuns {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn latest_seq(&self) -> i64 {
        self.open.values().map(|live| live.seq).max().unwrap_or(1)
    }

    pub fn start(&mut self, run_row: i64) {
        self.open.entry(run_row).or_insert_with(|| LiveText {
            seq: 1,
            delivered_len: Some(0),
            ..LiveText::default()
        });
    }

    /// Returns the event for followers, if there is one. After a gap it asks the run's worker
    /// pod to send the text again.
    pub fn add<'a>(&'a mut self, piece: &'a TextPiece, bus: &Bus) -> Option<Text<'a>> {
        if self.ended.contains(&piece.run) {
            return None;
        }
        let live = self.open.entry(piece.run).or_default();
        if piece.epoch < live.epoch {
            return None;
        }
        if piece.epoch > live.epoch {
            (live.epoch, live.delivered_len, live.resend_asked) = (piece.epoch, None, None);
            live.text.clear();
        }
        let Some(known) = live.text.len().checked_sub(piece.offset) else {
            if (live.resend_asked).is_none_or(|at| at.elapsed() > RESEND_INTERVAL) {
                live.resend_asked = Some(Instant::now());
                bus.tell(&piece.pod, Order::Resend { run: piece.run });
            }
            return None;
        };
        live.text += piece.text.get(known..).unwrap_or_default();
        if piece.more || live.delivered_len == Some(live.text.len()) {
            return None;
        }
        live.seq = live.seq.max(piece.seq);
        let previous_len = live.delivered_len.replace(live.text.len());
        Some(Text {
            key: &piece.key,
            run_row: piece.run,
            run_id: &piece.run_id,
            seq: live.seq,
            whole: &live.text,
            previous_len,
            is_first: previous_len == Some(0) && live.epoch == 0,
            is_last: false,
        })
    }

    pub fn end(&mut self, run_row: i64) -> LiveText {
        self.ended.truncate(ENDED_RUNS_KEPT - 1);
        self.ended.push_front(run_row);
        self.open.remove(&run_row).unwrap_or_default()
    }
}

impl LiveText {
    /// The event that takes followers from the live text to the stored reply, if there is one.
    pub fn last_text<'a>(&self, key: &'a SessionKey, end: &RunEnd<'a>) -> Option<Text<'a>> {
        let whole = &end.message?.shown.text;
        let previous_len = (self.delivered_len).filter(|&len| whole.starts_with(&self.text[..len]));
        (end.has_started && !whole.is_empty()).then_some(Text {
            key,
            run_row: end.run_row,
            run_id: end.run_id,
            seq: end.seq,
            whole,
            previous_len,
            is_first: previous_len == Some(0) && self.epoch == 0,
            is_last: true,
        })
    }
}
