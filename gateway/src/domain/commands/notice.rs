//! What the gateway tells a user about work that ran, or could not, while they were away.

use crate::domain::{Caller, Decided, Decision, Ending, Outcome, ResultFor, RunKind, RunOptions};
use crate::transcript::{Body, Content};

/// Adds `text` once for each `run_id`, and marks the session as unread.
pub fn notify(
    decision: &mut Decision<'_>,
    caller: &Caller,
    reader: &ResultFor,
    run_id: &str,
    text: &str,
) -> Decided<()> {
    decision.open_session(caller)?;
    let mut receipt = decision.new_run(caller, run_id, [&b"notice"[..]], RunOptions::default());
    if decision.earlier_use(&receipt)?.is_some() {
        return Ok(());
    }
    let body = Body {
        injected_by: Some(caller.name.clone()),
        ..decision.body(
            None,
            Content::Note {
                text: text.to_owned(),
            },
        )
    };
    decision.append(&receipt.entry_id, body);
    let session = decision.session();
    session
        .details
        .title
        .get_or_insert_with(|| reader.title.clone());
    session.note_result_for(&reader.user_id);
    decision.announce("notice");
    (receipt.kind, receipt.options.silent) = (RunKind::Receipt, true);
    // As the receipt's answer, it is posted in Slack like a reply.
    let ending = Ending {
        outcome: Outcome::Final,
        answers: vec![receipt.entry_id.clone()],
    };
    decision.end(receipt, ending)
}
