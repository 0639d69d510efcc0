//! Writes sessions and workspace files as JSON Lines.

use std::io::Write;

use anyhow::{Context, ensure};
use indicatif::ProgressBar;
use serde::Serialize;

use super::format::{Frame, VERSION};
use super::progress::{report, warn};
use crate::domain::{SessionKey, Tenant};
use crate::store::{Dump, EntryRecord, Record, SessionFilter, Store, StoreError};
use crate::transcript::Content;

pub struct Exported {
    pub sessions: u64,
    pub files: u64,
    /// Sessions that could not be read, and were skipped.
    pub damaged: u64,
}

/// Writes the session `only` with the files that came with its messages, or else all that the tenant has.
pub async fn export(
    store: &Store,
    tenant: &Tenant,
    only: Option<&SessionKey>,
    mut output: impl Write,
    progress: &ProgressBar,
) -> anyhow::Result<Exported> {
    let (mut sessions, mut damaged) = (0, 0);
    let mut only_session = None;
    if let Some(key) = only {
        let dump = store.dump(key).await?;
        let (tenant, key) = (tenant.as_str(), key.as_str());
        let dump = dump.with_context(|| format!("the tenant {tenant} has no session {key}"))?;
        only_session = Some(dump.session.clone());
        progress.set_length(1);
        write_line(&mut output, &Frame::Export { version: VERSION })?;
        write_session(dump, &mut output, progress).await?;
        sessions += 1;
    } else {
        let (_, total) = store
            .list_sessions(tenant, &SessionFilter::default(), 0, 0)
            .await?;
        progress.set_length(total.cast_unsigned());
        write_line(&mut output, &Frame::Export { version: VERSION })?;
        let mut keys = store.keys_after(tenant, "").await?;
        while let Some(last) = keys.last() {
            for key in &keys {
                let written = async {
                    // It may have been deleted since it was listed.
                    if let Some(dump) = store.dump(key).await? {
                        write_session(dump, &mut output, progress).await?;
                        sessions += 1;
                    }
                    anyhow::Ok(())
                };
                match written.await {
                    Err(error)
                        if matches!(error.downcast_ref(), Some(StoreError::Unreadable(_))) =>
                    {
                        report(progress, &format!("error: {}: {error}", key.as_str()));
                        damaged += 1;
                    }
                    written => written?,
                }
            }
            keys = store.keys_after(tenant, last.as_str()).await?;
        }
    }
    // Files come last, because some stay only with a message.
    let mut files = 0;
    let write_file = |file| {
        files += 1;
        write_line(&mut output, &Frame::File(Box::new(file)))
    };
    store
        .each_workspace_file(tenant, only_session.as_ref(), write_file)
        .await?;
    write_line(&mut output, &Frame::End)?;
    output.flush().context("cannot write the export")?;
    Ok(Exported {
        sessions,
        files,
        damaged,
    })
}

async fn write_session(
    dump: Dump,
    output: &mut impl Write,
    progress: &ProgressBar,
) -> anyhow::Result<()> {
    let key = dump.session.key.clone();
    if dump.session.is_busy() {
        let problem = "is busy: its unfinished reply and waiting messages are left out";
        warn(progress, &format!("{} {problem}", key.as_str()));
    }
    let (head, records) = (Box::new(dump.head()), dump.records);
    write_line(output, &Frame::Session { head, records })?;
    dump.each_record(|record| {
        let is_unknown = matches!(&record, Record::Entry(EntryRecord { body, .. }) if body.content == Content::Unknown);
        ensure!(!is_unknown, "{} was written by a newer release: export it with that one", key.as_str());
        write_line(output, &record)
    })
    .await?;
    progress.inc(1);
    Ok(())
}

fn write_line(output: &mut impl Write, line: &impl Serialize) -> anyhow::Result<()> {
    serde_json::to_writer(&mut *output, line)
        .map_err(std::io::Error::from)
        .and_then(|()| output.write_all(b"\n"))
        .context("cannot write the export")
}
