//! Reads this program's own exports.

use anyhow::{bail, ensure};
use claw_config::MAIN_AGENT;
use serde::Deserialize;
use serde_json::Value;

use super::format::{Frame, VERSION};
use super::import::{Importer, Incoming};
use super::lines::Lines;
use crate::store::{Record, SessionRecord};

const END_LINE: &str = r#"{"type": "end"}"#;

enum Line {
    Frame(Frame),
    Record(Box<Record>),
}

impl<'de> Deserialize<'de> for Line {
    /// By hand, since an untagged enum would not say what is wrong with a line.
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let line = Value::deserialize(deserializer)?;
        match line["type"].as_str() {
            Some("export" | "session" | "file" | "end") => {
                Frame::deserialize(line).map(Self::Frame)
            }
            _ => Box::deserialize(line).map(Self::Record),
        }
        .map_err(serde::de::Error::custom)
    }
}

struct Reader {
    lines: Lines,
    /// The line after a session, which was read to find the session's end.
    put_back: Option<anyhow::Result<Line>>,
}

pub async fn import(importer: &mut Importer<'_>, mut lines: Lines) -> anyhow::Result<()> {
    let first = match lines.next()? {
        first @ Some(Ok(Line::Frame(Frame::Export { .. }))) => first,
        Some(Err(problem)) => {
            return Err(problem.context(format!("{} is not an export", lines.name)));
        }
        None if lines.number == 0 => bail!("{} is empty", lines.name),
        _ => bail!(lines.problem("this is not the first line of an export")),
    };
    let mut reader = Reader {
        lines,
        put_back: first,
    };
    // After a failure, the session's remaining records are skipped without further errors.
    let (mut has_ended, mut is_skipping) = (false, false);
    while let Some(line) = reader.next()? {
        has_ended = matches!(line, Ok(Line::Frame(Frame::End)));
        match line {
            Ok(Line::Frame(Frame::Export { version })) => ensure!(
                version <= VERSION,
                reader.lines.problem(format_args!(
                    "the export has version {version}, and this release reads up to {VERSION}"
                ))
            ),
            Ok(Line::Frame(Frame::End)) => {}
            Ok(Line::Frame(Frame::Session { head, records })) => {
                let name = head.key.clone();
                let read = reader.session(importer, *head, records).await;
                is_skipping = read.is_err();
                importer.finish(&name, read).await?;
            }
            Ok(Line::Frame(Frame::File(file))) => {
                let origin = format!("{}:{}", reader.lines.name, reader.lines.number);
                importer.add_file(&origin, *file).await?;
            }
            Ok(Line::Record(_)) if is_skipping => {}
            Ok(Line::Record(_)) => {
                importer.fail(&reader.lines.problem("the record belongs to no session"));
                is_skipping = true;
            }
            Err(problem) => {
                importer.fail(&problem);
                is_skipping = true;
            }
        }
    }
    let truncated_bytes = reader.lines.warn_if_truncated(importer.progress);
    if !has_ended {
        let name = &reader.lines.name;
        let cut_short =
            format!("{name} has no end line, so sessions or files may be missing from it");
        // The truncated line may have been the end line.
        ensure!(
            truncated_bytes.is_some_and(|bytes| bytes <= END_LINE.len()),
            cut_short
        );
        importer.warn(&cut_short);
    }
    Ok(())
}

impl Reader {
    fn next(&mut self) -> anyhow::Result<Option<anyhow::Result<Line>>> {
        match self.put_back.take() {
            None => self.lines.next(),
            line => Ok(line),
        }
    }

    async fn session<'a>(
        &mut self,
        importer: &Importer<'a>,
        head: SessionRecord,
        records: u64,
    ) -> anyhow::Result<Incoming<'a>> {
        let mut incoming = importer.begin(head, MAIN_AGENT, self.lines.at()).await?;
        for read in 0..records {
            match self.next()?.transpose()? {
                Some(Line::Record(record)) => incoming.add(*record, self.lines.at()).await?,
                early => {
                    self.put_back = early.map(Ok);
                    bail!(self.lines.problem(format_args!(
                        "the session stops after {read} of its {records} records"
                    )));
                }
            }
        }
        // A surplus record means that the count is wrong, and so that the session may not be whole.
        match self.next()? {
            Some(Ok(Line::Record(_))) => bail!(self.lines.problem(format_args!(
                "the session has more than its {records} records"
            ))),
            next => self.put_back = next,
        }
        Ok(incoming)
    }
}
