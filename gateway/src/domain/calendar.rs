//! Days and months in UTC, by which use is counted. A day's number counts from 1970.

use std::ops::Range;

use jiff::civil::{Date, date};
use jiff::{SignedDuration, ToSpan};

pub const DAY_MS: i64 = 24 * 60 * 60 * 1000;
const EPOCH: Date = date(1970, 1, 1);

pub fn date_of(day: i64) -> Date {
    EPOCH.saturating_add(SignedDuration::from_hours(day * 24))
}

pub fn day_of(date: Date) -> i64 {
    date.duration_since(EPOCH).as_hours() / 24
}

/// The days of the month that `day` is in.
pub fn month_of(day: i64) -> Range<i64> {
    let first = date_of(day).first_of_month();
    day_of(first)..day_of(first.saturating_add(1.month()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_month_ends_where_the_next_begins() {
        for (within, first, next) in [
            (date(2028, 2, 29), date(2028, 2, 1), date(2028, 3, 1)),
            (date(2030, 12, 1), date(2030, 12, 1), date(2031, 1, 1)),
        ] {
            assert_eq!(month_of(day_of(within)), day_of(first)..day_of(next));
        }
    }
}
