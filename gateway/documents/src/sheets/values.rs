//! A cell's value as its sheet shows it.

use std::collections::HashMap;

use calamine::{Data, DataRef, ExcelDateTime, Style};
use ssfmt::{DateSystem, FormatOptions, NumberFormat};

const SECONDS_PER_DAY: f64 = 86_400.0;

/// A workbook's number formats.
pub struct Formats {
    options: FormatOptions,
    by_style: HashMap<usize, Option<NumberFormat>>,
}

impl Formats {
    pub fn new(counts_from_1904: bool) -> Self {
        let date_system = if counts_from_1904 {
            DateSystem::Date1904
        } else {
            DateSystem::Date1900
        };
        Self {
            options: FormatOptions {
                date_system,
                ..FormatOptions::default()
            },
            by_style: HashMap::new(),
        }
    }

    pub fn shown(&mut self, value: &DataRef, style: usize, styles: &[Style]) -> String {
        let number = match value {
            DataRef::Float(number) => Some(*number),
            DataRef::DateTime(date) => Some(date.as_f64()),
            _ => None,
        };
        let formatted = number.and_then(|number| {
            let definition = styles.get(style)?;
            let format = self
                .by_style
                .entry(style)
                .or_insert_with(|| format_of(definition));
            let (format, code) = (
                format.as_ref()?,
                &definition.number_format.as_ref()?.format_code,
            );
            let number = match value {
                // Otherwise a moment before midnight gets the next day's time and its own date.
                DataRef::DateTime(_) if !code.contains(".0") => {
                    (number * SECONDS_PER_DAY).round() / SECONDS_PER_DAY
                }
                _ => past_half(rounded(number), code),
            };
            let mut text = format.try_format(number, &self.options).ok()?;
            if number < 0.0 && text.starts_with('-') && !text.contains(|c| matches!(c, '1'..='9')) {
                text.remove(0);
            }
            // Formats pad with spaces to line numbers up. A value that its format hides is shown plainly.
            Some(text.trim().to_owned()).filter(|it| !it.is_empty())
        });
        formatted.unwrap_or_else(|| plain(&value.clone().into()))
    }
}

fn format_of(style: &Style) -> Option<NumberFormat> {
    let format = style.number_format.as_ref()?;
    let code = match (format.format_id, format.format_code.as_str()) {
        // These follow the region of the computer that shows them, which the file does not name.
        (Some(14), "mm-dd-yy") => "yyyy-mm-dd",
        (Some(22), "m/d/yy h:mm") => "yyyy-mm-dd hh:mm",
        // The standard's code for it lacks the colon that Excel shows.
        (Some(47), "mmss.0") => "mm:ss.0",
        // In General, the digits shown depend on the column's width, so all are given.
        (_, code) if code.eq_ignore_ascii_case("General") || code == "@" => return None,
        (_, code) => code,
    };
    NumberFormat::parse(code).ok()
}

/// A value that has no format. Dates are in ISO order.
pub fn plain(value: &Data) -> String {
    match value {
        Data::Float(number) if *number == 0.0 => "0".to_owned(),
        Data::Float(number) if (1e-9..1e21).contains(&number.abs()) => rounded(*number).to_string(),
        Data::Float(number) => format!("{:E}", rounded(*number)),
        Data::Bool(true) => "TRUE".to_owned(),
        Data::Bool(false) => "FALSE".to_owned(),
        Data::DateTime(date) => plain_date(date),
        Data::DateTimeIso(date) => date.trim_end_matches("T00:00:00").replace('T', " "),
        Data::DurationIso(time) => time
            .replace("PT", "")
            .replace(['H', 'M'], ":")
            .replace('S', ""),
        other => other.to_string(),
    }
}

fn plain_date(date: &ExcelDateTime) -> String {
    let days = date.as_f64();
    if date.is_duration() || days < 1.0 {
        return ssfmt::format_default(days, "[h]:mm:ss").unwrap_or_default();
    }
    let (year, month, day, hour, minute, second, _) = date.to_ymd_hms_milli();
    let text = format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}");
    text.trim_end_matches(" 00:00:00").to_owned()
}

/// Sheets round 1.005 up, though the nearest binary number is just below it. In a format that counts
/// in thousands, such as `0,"k"`, ssfmt cuts a whole number off and rounds any other.
fn past_half(number: f64, code: &str) -> f64 {
    let is_digit = |c: char| "0#?".contains(c);
    let is_scaled = code
        .match_indices(',')
        .any(|(at, _)| code[..at].ends_with(is_digit) && !code[at + 1..].starts_with(is_digit));
    if number == 0.0 || (number.fract() == 0.0 && !is_scaled) {
        number
    } else {
        number.abs().next_up().copysign(number)
    }
}

/// To the 15 digits that spreadsheets show. The rest is noise from binary arithmetic.
fn rounded(number: f64) -> f64 {
    format!("{number:.14e}").parse().unwrap_or(number)
}
