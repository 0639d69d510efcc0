//! When a run's next piece of text goes out.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// About one frame of a screen.
const FASTEST: Duration = Duration::from_millis(16);
const SLOWEST: Duration = Duration::from_secs(2);
/// Each delta carries the whole text, so a longer one is paced more slowly: a reader gets no more
/// than about this many bytes of it a second.
const TEXT_BYTES_PER_SECOND: f64 = 2e6;
/// At 8, 2,000 streams on two cores fall further behind, and 32 is no clear gain.
const PAUSE_PER_LATENESS: u32 = 16;
const LATENESS_MEMORY: Duration = Duration::from_millis(500);
/// Timers are this late on an idle machine.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// How late a pod's text has been going out, on average, which shows when it is short of CPU. It
/// then sends fewer and larger pieces, so that it can keep up with its models. All runs share the
/// average, so that all of them slow down equally.
#[derive(Clone, Default)]
pub struct Lateness(Arc<Mutex<Option<(Duration, Instant)>>>);

impl Lateness {
    fn average(&self) -> Duration {
        self.0.lock().map_or(Duration::ZERO, |(average, _)| average)
    }

    fn note(&self, late: Duration, now: Instant) {
        let mut state = self.0.lock();
        let (average, noted) = state.unwrap_or((Duration::ZERO, now));
        let weight = (now - noted).div_duration_f64(LATENESS_MEMORY).min(1.0);
        *state = Some((average.mul_f64(1.0 - weight) + late.mul_f64(weight), now));
    }
}

pub struct Pace {
    lateness: Lateness,
    last_piece: Option<Instant>,
    /// When the text that is held back should go out.
    due: Option<Instant>,
}

impl Pace {
    pub fn new(lateness: Lateness) -> Self {
        Self {
            lateness,
            last_piece: None,
            due: None,
        }
    }

    pub fn has_begun(&self) -> bool {
        self.last_piece.is_some()
    }

    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    /// Whether new text has to wait, for [`Self::due`]. `text_bytes` is the length of all of it.
    pub fn holds_back(&mut self, text_bytes: usize, now: Instant) -> bool {
        let Some(last_piece) = self.last_piece else {
            return false;
        };
        let due = self.due.unwrap_or_else(|| {
            let for_length = Duration::from_secs_f64(text_bytes as f64 / TEXT_BYTES_PER_SECOND);
            let pause = for_length.max(self.lateness.average() * PAUSE_PER_LATENESS);
            last_piece + pause.clamp(FASTEST, SLOWEST)
        });
        if due > now {
            self.due = Some(due);
        }
        due > now
    }

    pub fn note_piece(&mut self, now: Instant) {
        let late = self.due.take().map(|due| now - (due + TIMER_SLACK));
        self.lateness.note(late.unwrap_or_default(), now);
        self.last_piece = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// Sends a piece `late` after it is due, and returns the pause that it was given.
    fn next_piece(pace: &mut Pace, text_bytes: usize, late: Duration) -> Duration {
        let last_piece = pace.last_piece.unwrap();
        assert!(pace.holds_back(text_bytes, last_piece));
        let due = pace.due().unwrap();
        assert!(!pace.holds_back(text_bytes, due + late));
        pace.note_piece(due + late);
        due - last_piece
    }

    fn begun(lateness: Lateness, now: Instant) -> Pace {
        let mut pace = Pace::new(lateness);
        assert!(!pace.holds_back(1, now));
        pace.note_piece(now);
        pace
    }

    #[test]
    fn a_pod_that_keeps_up_sends_each_frame_and_a_long_text_less_often() {
        let mut pace = begun(Lateness::default(), Instant::now());
        for _ in 0..100 {
            assert_eq!(next_piece(&mut pace, 100, TIMER_SLACK), FASTEST);
        }
        assert_eq!(next_piece(&mut pace, 1_000_000, MS), 500 * MS);
        assert_eq!(next_piece(&mut pace, 16_000_000, MS), SLOWEST);
    }

    #[test]
    fn every_run_of_a_late_pod_sends_less_often_until_it_has_caught_up() {
        let mut late = begun(Lateness::default(), Instant::now());
        let pauses = [(); 10].map(|()| next_piece(&mut late, 100, 40 * MS));
        assert!(pauses.is_sorted() && pauses[9] > 200 * MS, "{pauses:?}");
        let mut other = begun(late.lateness.clone(), late.last_piece.unwrap());
        let pauses = [(); 100].map(|()| next_piece(&mut other, 100, Duration::ZERO));
        assert!(pauses[0] > 200 * MS && pauses[99] == FASTEST, "{pauses:?}");
    }

    #[test]
    fn a_slow_model_is_not_taken_for_a_late_pod() {
        let mut pace = begun(Lateness::default(), Instant::now());
        let later = Instant::now() + 10 * SLOWEST;
        assert!(!pace.holds_back(100, later));
        pace.note_piece(later);
        assert_eq!(next_piece(&mut pace, 100, MS), FASTEST);
    }
}
