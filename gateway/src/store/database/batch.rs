//! The writes of one commit. Postgres gets them as one statement, and SQLite one after another.

use std::fmt::Write as _;

use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use super::{Connection, Statement};
use crate::store::Result;

/// Marks the place in a write where the batch adds its own conditions.
const CONDITIONS: &str = "WHERE TRUE";

pub struct Write {
    sql: &'static str,
    arguments: Vec<Argument>,
    is_ordered: bool,
}

#[derive(Clone)]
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
        }
    }

    pub fn bind(mut self, argument: impl Into<Argument>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    /// Makes it run after the batch's previous ordered write.
    /// Postgres runs the other parts of a statement in no set order, and they do not see each other.
    pub fn ordered(self) -> Self {
        Self {
            is_ordered: true,
            ..self
        }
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
            if write.is_ordered
                && let Some(previous) = last_ordered.replace(index)
            {
                let _ = write!(conditions, " AND (SELECT COUNT(*) FROM w{previous}) >= 0");
            }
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
            let text = write.sql.replacen(CONDITIONS, &conditions, 1);
            let mut parts = text.split('$');
            sql.extend(parts.next());
            for part in parts {
                let (number, rest) =
                    part.split_at(part.bytes().take_while(u8::is_ascii_digit).count());
                let number: usize = number.parse().expect("each $ starts a parameter");
                sql.extend([&names[number - 1], rest]);
            }
            if write.is_ordered
                && !write.sql.contains("RETURNING")
                && !write.sql.starts_with("SELECT")
            {
                sql += " RETURNING 1";
            }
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
