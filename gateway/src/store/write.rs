//! Writes whose result nobody reads, so that several can go to Postgres in one exchange.

use std::fmt::Write as _;

use sqlx::AssertSqlSafe;

use super::connection::Statement;

/// Marks where a write can be made to depend on another.
const GATE: &str = "WHERE TRUE";

pub struct Write {
    sql: &'static str,
    arguments: Vec<Argument>,
}

pub enum Argument {
    Integer(Option<i64>),
    Text(Option<String>),
    /// The time of this commit. Behind a late lock the pod only has an estimate, so the lock's is written.
    Now(Option<i64>),
}

impl From<i64> for Argument {
    fn from(integer: i64) -> Self {
        Self::Integer(Some(integer))
    }
}

impl From<Option<i64>> for Argument {
    fn from(integer: Option<i64>) -> Self {
        Self::Integer(integer)
    }
}

impl From<Option<String>> for Argument {
    fn from(text: Option<String>) -> Self {
        Self::Text(text)
    }
}

impl From<String> for Argument {
    fn from(text: String) -> Self {
        Self::Text(Some(text))
    }
}

impl From<&str> for Argument {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl Write {
    /// `sql` starts with `INSERT INTO table`, `UPDATE table` or `DELETE FROM table`, and reads no other but `clock`.
    /// With `WHERE TRUE` in it, it can go behind a late lock.
    pub fn new(sql: &'static str) -> Self {
        Self {
            sql,
            arguments: Vec::new(),
        }
    }

    pub fn bind(mut self, argument: impl Into<Argument>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    /// The parts of one statement run in no set order and do not see each other, which only
    /// writes to different tables can bear.
    pub fn can_join(&self, other: &Self) -> bool {
        self.table() != other.table()
    }

    pub fn table(&self) -> Option<&str> {
        self.sql
            .split_whitespace()
            .nth(if self.sql.starts_with("UPDATE") { 1 } else { 2 })
    }

    pub fn into_statement(self) -> Statement<'static> {
        self.arguments.into_iter().fold(sqlx::query(self.sql), bind)
    }

    /// One Postgres statement that does them all.
    pub fn join(writes: Vec<Self>) -> Statement<'static> {
        bind_all(joined_sql(&writes, None) + " SELECT 1", writes)
    }

    /// One Postgres statement that returns what `first` does, and does the rest only if that is a
    /// row. `None` if one of them cannot depend on it.
    pub fn join_behind(first: Self, mut writes: Vec<Self>) -> Option<Statement<'static>> {
        let is_gated = |write: &Self| write.sql.contains(GATE) && write.can_join(&first);
        writes.iter().all(is_gated).then_some(())?;
        writes.insert(0, first);
        let sql = joined_sql(&writes, Some("(SELECT updated_at FROM w0)"))
            .replace(GATE, "WHERE EXISTS (SELECT FROM w0)");
        Some(bind_all(sql + " SELECT * FROM w0", writes))
    }
}

fn bind_all(sql: String, writes: Vec<Write>) -> Statement<'static> {
    let arguments = writes.into_iter().flat_map(|write| write.arguments);
    arguments.fold(sqlx::query(AssertSqlSafe(sql)), bind)
}

fn bind(statement: Statement<'static>, argument: Argument) -> Statement<'static> {
    match argument {
        Argument::Integer(integer) | Argument::Now(integer) => statement.bind(integer),
        Argument::Text(text) => statement.bind(text),
    }
}

fn joined_sql(writes: &[Write], now: Option<&str>) -> String {
    let (mut sql, mut bound) = (String::new(), 0);
    for (index, write) in writes.iter().enumerate() {
        let mut parts = write.sql.split('$');
        let _ = write!(
            sql,
            "{} w{index} AS ({}",
            if index == 0 { "WITH" } else { "," },
            parts.next().unwrap_or_default()
        );
        for part in parts {
            let (number, rest) = part.split_at(part.bytes().take_while(u8::is_ascii_digit).count());
            let number: usize = number.parse().expect("each $ starts a parameter");
            let _ = match (&write.arguments[number - 1], now) {
                (Argument::Now(Some(_)), Some(now)) => write!(sql, "{now}{rest}"),
                _ => write!(sql, "${}{rest}", bound + number),
            };
        }
        sql.push(')');
        bound += write.arguments.len();
    }
    sql
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_writes_number_their_parameters_on() {
        let update = Write::new("UPDATE a SET x = $2 WHERE y = $1")
            .bind(1)
            .bind("x");
        let delete = Write::new("DELETE FROM b WHERE z = $1").bind(2);
        assert!(
            update.can_join(&delete) && !update.can_join(&Write::new("INSERT INTO a VALUES (1)"))
        );
        assert_eq!(
            joined_sql(&[update, delete], None),
            "WITH w0 AS (UPDATE a SET x = $2 WHERE y = $1), w1 AS (DELETE FROM b WHERE z = $3)"
        );
    }
}
