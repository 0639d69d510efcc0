//! The writes that store a decision's approvals.

use crate::domain::{Approval, Changes};
use crate::store::database::{Argument, Write, to_json};
use crate::transcript::prefix;

/// The most that OpenClaw's schema lets a list show, less one for the ellipsis. It counts in UTF-16.
const SHOWN_UNITS: usize = 511;

pub fn all(changes: &Changes, session: &Argument) -> Vec<Write> {
    let tenant = changes.state.session.key.tenant.as_str();
    let stored = changes
        .approvals
        .iter()
        .filter(|_| !changes.deletes_session());
    let standing = changes
        .standing
        .iter()
        .map(|(person, approval)| insert_standing(tenant, person, approval));
    stored
        .map(|approval| upsert(tenant, session, approval))
        .chain(standing)
        .collect()
}

fn upsert(tenant: &str, session: &Argument, approval: &Approval) -> Write {
    let record = to_json(approval);
    Write::new(
        "INSERT INTO approvals (tenant, id, session, run, wait, place, owner, is_pending, expires_at, bytes, record)
        SELECT $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11 WHERE TRUE
        ON CONFLICT (tenant, id) DO UPDATE SET is_pending = excluded.is_pending, record = excluded.record",
    )
    .bind(tenant)
    .bind(approval.id.as_str())
    .bind(session)
    .bind(approval.run)
    .bind(approval.wait)
    .bind(approval.place)
    .bind(approval.owner.as_str())
    .bind(approval.resolution.is_none())
    .bind(approval.expires_at)
    .bind(record.len() as i64)
    .bind(record)
}

fn insert_standing(tenant: &str, person: &str, approval: &Approval) -> Write {
    let (whole, mut units) = (approval.question.shown_with_place(), 0);
    let fitting = whole.chars().take_while(|it| {
        units += it.len_utf16();
        units <= SHOWN_UNITS
    });
    let start = prefix(&whole, fitting.count());
    let mark = if start.len() < whole.len() { "…" } else { "" };
    Write::new(
        "INSERT INTO standing_approvals (tenant, person, fingerprint, id, agent, shown, created_at)
        SELECT $1, $2, $3, $4, $5, $6, now_ms FROM clock WHERE TRUE ON CONFLICT DO NOTHING",
    )
    .bind(tenant)
    .bind(person)
    .bind(approval.question.fingerprint.as_str())
    .bind(approval.id.as_str())
    .bind(approval.question.agent.as_str())
    .bind(format!("{start}{mark}"))
}
