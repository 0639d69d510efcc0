//! The writes of one commit. Postgres gets them as one statement, and SQLite one after another.

use std::fmt::Write as _;

use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use super::{Connection, Statement};
use crate::store::Result;

/// Marks the place in a write where the batch adds its own conditions.
const CONDITIONS: &str = "WHERE TRUE";

pub struct Write {
    pub(super) sql: &'static str,
    pub(super) arguments: Vec<Argument>,
    is_ordered: bool,
    pub(super) part: Option<Part>,
    /// The place of the argument that is a shard. Those before it name a sum, and those after it are added to that.
    pub(super) shard: Option<usize>,
}

/// A write's place in a statement that several commits share. Ordered writes run in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Guard,
    TenantLock,
    RunEnd,
    NewRun,
    Entry,
    Log,
    UserUsage,
    UserSpend,
    GatewaySpend,
    GatewayUsage,
    Result,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Argument {
    Integer(Option<i64>),
    Text(Option<String>),
    /// An integer column that the batch's write with this index returns.
    Returned(usize, &'static str),
}

macro_rules! argument_from {
    ($($type:ty => |$value:ident| $argument:expr,)+) => {$(
        impl From<$type> for Argument {
            fn from($value: $type) -> Self {
                $argument
            }
        }
    )+};
}

argument_from! {
    i64 => |integer| Self::Integer(Some(integer)),
    bool => |flag| Self::Integer(Some(flag.into())),
    Option<i64> => |integer| Self::Integer(integer),
    String => |text| Self::Text(Some(text)),
    &str => |text| Self::Text(Some(text.to_owned())),
    Option<String> => |text| Self::Text(text),
    &Argument => |argument| argument.clone(),
}

impl Write {
    /// `sql` must contain `WHERE TRUE`, and no `$` other than those of its parameters.
    pub fn new(sql: &'static str) -> Self {
        debug_assert!(sql.contains(CONDITIONS));
        Self {
            sql,
            arguments: Vec::new(),
            is_ordered: false,
            part: None,
            shard: None,
        }
    }

    pub fn bind(mut self, argument: impl Into<Argument>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    /// Binds the shard of a sum that the following arguments are added to. A group adds to one shard.
    pub fn bind_shard(mut self, shard: u64) -> Self {
        self.shard = Some(self.arguments.len());
        self.bind(shard.cast_signed())
    }

    /// Lets a group make it. A `FROM` must be able to stand before its `WHERE TRUE`.
    pub fn grouped_as(self, part: Part) -> Self {
        Self {
            part: Some(part),
            ..self
        }
    }

    /// Makes it run after the batch's previous ordered write.
    /// Postgres runs the other parts of a statement in no set order, and they do not see each other.
    pub fn ordered(self) -> Self {
        Self {
            is_ordered: true,
            ..self
        }
    }

    /// If it is ordered, adds the condition that waits for the last such part. It is the part `w{index}`.
    pub(super) fn push_order(
        &self,
        conditions: &mut String,
        index: usize,
        last_ordered: &mut Option<usize>,
    ) {
        if self.is_ordered
            && let Some(previous) = last_ordered.replace(index)
        {
            let _ = write!(conditions, " AND (SELECT COUNT(*) FROM w{previous}) >= 0");
        }
    }

    /// Appends its SQL as part of a larger statement. `names` replace its parameters.
    pub(super) fn push_sql(&self, sql: &mut String, conditions: &str, names: &[String]) {
        let mut push_named = |text: &str, end: &str| {
            let mut parts = text.split('$');
            sql.extend(parts.next());
            for part in parts {
                let (number, rest) =
                    part.split_at(part.bytes().take_while(u8::is_ascii_digit).count());
                let number: usize = number.parse().expect("each $ starts a parameter");
                sql.extend([&names[number - 1], rest]);
            }
            sql.push_str(end);
        };
        let (start, end) = self
            .sql
            .split_once(CONDITIONS)
            .expect("every write has the mark");
        // The next ordered write waits for this one by counting its rows.
        let needs_rows =
            self.is_ordered && !end.contains("RETURNING") && !start.starts_with("SELECT");
        push_named(start, conditions);
        push_named(end, if needs_rows { " RETURNING 1" } else { "" });
    }

    /// The write as a statement of its own. `returned` has the rows of the batch's earlier writes.
    pub fn into_statement(self, returned: &[Option<AnyRow>]) -> Statement<'static> {
        let arguments = self.arguments.into_iter();
        arguments.fold(sqlx::query(self.sql), |statement, it| {
            bind(statement, it, returned)
        })
    }
}

/// The writes that follow a guard, whose index is 0. The last one is a `SELECT`, which gives the result.
#[derive(Default)]
pub struct Batch(pub Vec<Write>);

impl Batch {
    /// Adds a write, and returns its index.
    pub fn add(&mut self, write: Write) -> usize {
        self.0.push(write);
        self.0.len()
    }

    pub fn text_bytes(&self) -> usize {
        let arguments = self.0.iter().flat_map(|write| &write.arguments);
        arguments
            .map(|it| {
                if let Argument::Text(Some(text)) = it {
                    text.len()
                } else {
                    0
                }
            })
            .sum()
    }

    pub fn can_be_grouped(&self) -> bool {
        self.0.iter().all(|write| write.part.is_some())
    }

    /// Unless `guard` returns a row, no write has any effect and the result is `None`.
    /// On SQLite, `db` must be in a transaction.
    pub async fn run(
        mut self,
        guard: Write,
        db: &mut Connection,
        is_postgres: bool,
    ) -> Result<Option<AnyRow>> {
        self.0.insert(0, guard);
        if is_postgres {
            let statement = sqlx::query(AssertSqlSafe(self.joined_sql()));
            let arguments = self.0.into_iter().flat_map(|write| write.arguments);
            let values = arguments.filter(|it| !matches!(it, Argument::Returned(..)));
            return db
                .row(values.fold(statement, |statement, it| bind(statement, it, &[])))
                .await;
        }
        let mut returned = Vec::new();
        for write in self.0 {
            returned.push(db.row(write.into_statement(&returned)).await?);
            if returned[0].is_none() {
                break;
            }
        }
        Ok(returned.pop().flatten())
    }

    fn joined_sql(&self) -> String {
        let (mut sql, mut bound, mut last_ordered) = (String::with_capacity(4096), 0, None);
        for (index, write) in self.0.iter().enumerate() {
            let mut conditions = match index {
                // The server would otherwise go on waiting, and might commit long after the pod gave up.
                0 => "WHERE set_config('lock_timeout', '1000', true) <> ''",
                _ => "WHERE EXISTS (SELECT FROM w0)",
            }
            .to_owned();
            write.push_order(&mut conditions, index, &mut last_ordered);
            let names = write.arguments.iter().map(|argument| match argument {
                Argument::Returned(index, column) => format!("(SELECT {column} FROM w{index})"),
                _ => {
                    bound += 1;
                    format!("${bound}")
                }
            });
            let names: Vec<_> = names.collect();
            let is_result = index + 1 == self.0.len();
            if !is_result {
                let start = if index == 0 { "WITH" } else { "," };
                let _ = write!(sql, "{start} w{index} AS (");
            }
            write.push_sql(&mut sql, &conditions, &names);
            sql += if is_result { "" } else { ") " };
        }
        sql
    }
}

fn bind(
    statement: Statement<'static>,
    argument: Argument,
    returned: &[Option<AnyRow>],
) -> Statement<'static> {
    match argument {
        Argument::Integer(integer) => statement.bind(integer),
        Argument::Text(text) => statement.bind(text),
        Argument::Returned(index, column) => statement.bind(
            returned[index]
                .as_ref()
                .map(|row| row.get::<i64, _>(column)),
        ),
    }
}
