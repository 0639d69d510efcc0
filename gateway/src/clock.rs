use std::time::{SystemTime, UNIX_EPOCH};

/// This machine's time in milliseconds since 1970. What pods must agree on uses the database's.
pub fn now_ms() -> i64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_millis() as i64)
}
