//! When a job is due.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::{DAY_MS, Error, Result};
use crate::transcript::headline;

const MAX_EXPRESSION_BYTES: usize = 200;
const MAX_EVERY_MS: i64 = 3660 * DAY_MS;
/// A time that has only just passed is still meant.
const PAST_ALLOWED_MS: i64 = 60_000;
/// How many of a new schedule's times are checked against the shortest interval.
const TIMES_CHECKED: usize = 8;

/// This JSON is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[serde(rename_all_fields = "camelCase")]
pub enum Schedule {
    /// In UTC.
    At {
        at: String,
    },
    Every {
        every_ms: i64,
        anchor_ms: i64,
    },
    Cron {
        expr: String,
        tz: String,
    },
}

/// A schedule as a user or a model writes it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScheduleFields {
    kind: Option<String>,
    at: Option<String>,
    every_ms: Option<i64>,
    anchor_ms: Option<i64>,
    expr: Option<String>,
    tz: Option<String>,
}

fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("schedule: {}", headline(&problem.to_string(), 300)))
}

fn given(text: Option<&String>) -> Option<&str> {
    text.map(|it| it.trim()).filter(|it| !it.is_empty())
}

impl ScheduleFields {
    /// Models fill in optional arguments with empty values.
    pub fn is_blank(&self) -> bool {
        given(self.at.as_ref())
            .or(given(self.expr.as_ref()))
            .is_none()
            && self.every_ms.unwrap_or(0) == 0
    }

    /// `zone` holds unless the schedule names one.
    pub(super) fn resolve(&self, zone: &str, now: i64, min_interval_ms: i64) -> Result<Schedule> {
        let (at, expr) = (given(self.at.as_ref()), given(self.expr.as_ref()));
        let every_ms = self.every_ms.filter(|&it| it != 0);
        let name = given(self.tz.as_ref()).unwrap_or(zone);
        let unknown = |_| invalid(format!("{name:?} is no time zone such as Europe/Berlin"));
        let zone = TimeZone::get(name).map_err(unknown)?;
        let kind = given(self.kind.as_ref()).map(str::to_lowercase);
        let schedule = match (kind.as_deref(), at, every_ms, expr) {
            (Some("at"), Some(at), ..) | (None, Some(at), None, None) => Schedule::At {
                at: moment(at, zone, now)?.to_string(),
            },
            (Some("every"), _, Some(every_ms), _) | (None, None, Some(every_ms), None) => {
                if !(1..=MAX_EVERY_MS).contains(&every_ms) {
                    return Err(invalid("everyMs must be above 0, and at most ten years"));
                }
                let anchor_ms = self.anchor_ms.filter(|&it| it != 0).unwrap_or(now);
                if anchor_ms < 0 || Timestamp::from_millisecond(anchor_ms).is_err() {
                    return Err(invalid("anchorMs must be in milliseconds since 1970"));
                }
                Schedule::Every {
                    every_ms,
                    anchor_ms,
                }
            }
            (Some("cron"), .., Some(expr)) | (None, None, None, Some(expr)) => {
                let expr = Vec::from_iter(expr.split_whitespace()).join(" ");
                // Every date that can fit comes within 40 years. Only a search towards the year 1 ends that soon.
                let year_42 = jiff::civil::date(42, 1, 1).at(0, 0, 0, 0);
                let found = parse(&expr)?.find_previous_occurrence(&year_42, false);
                found.map_err(|_| invalid("no date fits it"))?;
                let tz = zone.iana_name().unwrap_or(name).to_owned();
                Schedule::Cron { expr, tz }
            }
            _ => {
                return Err(invalid(
                    "give the kind at with `at`, every with `everyMs`, or cron with `expr`",
                ));
            }
        };
        let times = Vec::from_iter(schedule.times_after(now).take(TIMES_CHECKED));
        if times.windows(2).any(|it| it[1] - it[0] < min_interval_ms) {
            let seconds = min_interval_ms / 1000;
            return Err(invalid(format!(
                "a job may run at most once in {seconds} seconds (cron.minIntervalSeconds)"
            )));
        }
        Ok(schedule)
    }
}

/// A time with an offset, a time on the clocks of `zone`, or a delay such as `20m`.
fn moment(text: &str, zone: TimeZone, now: i64) -> Result<Timestamp> {
    let local = || zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let delayed = || {
        let text = text.to_lowercase();
        let delay: Span = text.trim_start_matches("in ").parse().ok()?;
        Some(
            zoned(now, zone.clone())?
                .checked_add(delay)
                .ok()?
                .timestamp(),
        )
    };
    let found = text.parse().ok().or_else(local).or_else(delayed);
    found.ok_or_else(|| {
        invalid("`at` must be a time such as 2030-12-31T09:00, or a delay such as 20m")
    })
}

fn zoned(at: i64, zone: TimeZone) -> Option<ZonedDateTime> {
    Some(
        Timestamp::from_millisecond(at)
            .ok()?
            .to_zoned_datetime(zone),
    )
}

/// With `NoWildcard`, a job at fixed times of day runs once for each, also when the clocks skip or repeat one.
fn parse(expr: &str) -> Result<Cron> {
    if expr.len() > MAX_EXPRESSION_BYTES {
        return Err(invalid("`expr` is too long"));
    }
    let parser = CronParser::builder()
        .seconds(Seconds::Optional)
        .year(Year::Disallowed)
        .sloppy_ranges(true)
        .fixed_time_rule(FixedTimeRule::NoWildcard);
    let problem = |cause| {
        invalid(format!(
            "`expr` is no cron expression such as \"0 8 * * 1-5\": {cause}"
        ))
    };
    parser.build().parse(expr).map_err(problem)
}

/// A time as a user in `zone` reads it.
pub fn local_time(at: i64, zone: &str) -> String {
    let time = zoned(at, TimeZone::get(zone).unwrap_or(TimeZone::UTC));
    time.map_or_else(String::new, |it| {
        it.strftime("%A, %Y-%m-%d %H:%M (%:Q)").to_string()
    })
}

impl Schedule {
    pub fn repeats(&self) -> bool {
        !matches!(self, Self::At { .. })
    }

    /// The first time after `after`.
    pub fn next(&self, after: i64) -> Option<i64> {
        match self {
            Self::At { at } => {
                Some(at.parse::<Timestamp>().ok()?.as_millisecond()).filter(|&at| at > after)
            }
            &Self::Every { anchor_ms, .. } if anchor_ms > after => Some(anchor_ms),
            Self::Every {
                every_ms,
                anchor_ms,
            } => Some(after + every_ms - (after - anchor_ms).checked_rem(*every_ms)?),
            Self::Cron { expr, tz } => {
                let from = zoned(after - after % 1000, TimeZone::get(tz).ok()?)?;
                let found = parse(expr).ok()?.find_next_occurrence(&from, false).ok()?;
                Some(found.timestamp().as_millisecond())
            }
        }
    }

    pub fn times_after(&self, after: i64) -> impl Iterator<Item = i64> {
        std::iter::successors(self.next(after), |&last| self.next(last))
    }

    /// The first time of a job that is made or resumed now.
    pub(super) fn first(&self, now: i64, zone: &str) -> Result<i64> {
        if self.repeats() {
            return self.next(now).ok_or_else(|| invalid("no date fits it"));
        }
        let passed = || {
            invalid(format!(
                "that time has passed: it is now {}",
                local_time(now, zone)
            ))
        };
        self.next(now - PAST_ALLOWED_MS).ok_or_else(passed)
    }

    pub fn in_words(&self, zone: &str) -> String {
        match self {
            Self::At { .. } => format!(
                "Once, on {}",
                local_time(self.next(0).unwrap_or_default(), zone)
            ),
            Self::Every { every_ms, .. } => {
                let units = [
                    (7 * DAY_MS, "week"),
                    (DAY_MS, "day"),
                    (3_600_000, "hour"),
                    (60_000, "minute"),
                    (1000, "second"),
                ];
                let fitting = units.into_iter().find(|(ms, _)| every_ms % ms == 0);
                let (ms, unit) = fitting.unwrap_or((1, "millisecond"));
                match every_ms / ms {
                    1 => format!("Every {unit}"),
                    count => format!("Every {count} {unit}s"),
                }
            }
            Self::Cron { expr, tz } => {
                let words = parse(expr).map_or_else(|_| expr.clone(), |it| it.describe());
                let weekdays = "Monday, Tuesday, Wednesday, Thursday, and Friday";
                let words = words.trim_end_matches('.').replace(weekdays, "weekdays");
                let is_daily =
                    words.starts_with("At ") && words.contains(':') && expr.ends_with(" * * *");
                format!(
                    "{words}{} ({tz})",
                    if is_daily { ", every day" } else { "" }
                )
            }
        }
    }
}
