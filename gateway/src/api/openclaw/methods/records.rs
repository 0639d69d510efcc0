//! A tenant's audit records.

use super::declaration::{Call, Int, Payload};
use crate::domain::Result;

const DEFAULT_RECORDS: usize = 100;

params! {
    struct AuditParams {
        limit: Option<Int<1, 1000>>,
        before: Option<Int<1>>,
    }
}

pub async fn audit(call: Call<'_>, params: AuditParams) -> Result<impl Payload> {
    let limit = params.limit.map_or(DEFAULT_RECORDS, Int::size);
    let before = params.before.map(|Int(id)| id);
    let (records, has_more) = call.service.audit(call.caller, before, limit).await?;
    let next_before = records.last().filter(|_| has_more).map(|record| record.id);
    Ok(object! { records, has_more, next_before })
}
