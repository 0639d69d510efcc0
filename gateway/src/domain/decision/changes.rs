//! What a decision wants stored. The store commits all of it or nothing.

use claw_config::TenantLimits;

use super::Branch;
use crate::domain::{Approval, AuditRecord, Budgets, Fact, Run, Session, SessionState, Spending};
use crate::transcript::{Attachment, Body, Entry};

pub struct Changes {
    /// The session and its open runs afterwards.
    pub state: SessionState,
    /// Stored runs whose state has changed, ended ones included.
    pub changed_runs: Vec<Run>,
    /// A decision adds at most one run.
    pub new_run: Option<Run>,
    /// The new run's message, if it has to wait.
    pub queued_input: Option<Body>,
    /// What the background run that ends has printed.
    pub output: Option<String>,
    /// New and changed approvals.
    pub approvals: Vec<Approval>,
    /// A person, and the approval whose call they always allow from now on.
    pub standing: Option<(String, Approval)>,
    pub entries: Vec<NewEntry>,
    pub files: Vec<NewFile>,
    pub tree: Option<TreeChange>,
    pub audit: Vec<AuditRecord>,
    pub spent: Vec<Spending>,
    /// The commit must fail if the tenant has reached one of these. Only the database can tell
    /// that exactly, because the tenant's other sessions change at the same time.
    pub limits: TenantLimits,
    /// It must also fail if one of these is used up.
    pub budgets: Option<Budgets>,
    /// For an imported session, when it last changed.
    pub backdated_to: Option<i64>,
    /// What followers are told, in order.
    pub facts: Vec<Fact>,
    /// Entries of earlier commits that the facts name.
    pub named_entries: Vec<Entry>,
}

pub struct NewEntry {
    pub entry: Entry,
    pub parent_id: Option<String>,
}

pub struct NewFile {
    pub entry_id: String,
    pub attachment: Attachment,
    /// The stored file whose bytes it gets.
    pub source_id: String,
}

pub enum TreeChange {
    /// Makes this branch the active one.
    Switch(Branch),
    DeleteSession,
}

impl Changes {
    pub(super) fn none(state: SessionState) -> Self {
        Self {
            state,
            changed_runs: Vec::new(),
            new_run: None,
            queued_input: None,
            output: None,
            approvals: Vec::new(),
            standing: None,
            entries: Vec::new(),
            files: Vec::new(),
            tree: None,
            audit: Vec::new(),
            spent: Vec::new(),
            limits: TenantLimits::default(),
            budgets: None,
            backdated_to: None,
            facts: Vec::new(),
            named_entries: Vec::new(),
        }
    }

    /// The end of an import, whose entries are written already and have led to `session`.
    pub fn of_import(mut session: Session, now: i64) -> Self {
        session.position += 1;
        session.details.open_runs.clear();
        Self {
            backdated_to: Some(session.updated_at.clamp(1, now)),
            facts: vec![Fact::Changed {
                reason: "import".to_owned(),
            }],
            ..Self::none(SessionState::idle(session))
        }
    }

    /// Entries, files and edits of the session are not looked at, because each comes with a fact.
    pub fn is_empty(&self) -> bool {
        self.facts.is_empty()
            && self.changed_runs.is_empty()
            && self.new_run.is_none()
            && self.approvals.is_empty()
            && self.audit.is_empty()
            && self.spent.is_empty()
    }

    pub fn deletes_session(&self) -> bool {
        matches!(self.tree, Some(TreeChange::DeleteSession))
    }
}
