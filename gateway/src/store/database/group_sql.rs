//! One Postgres statement for several reads or commits. It is made of their own SQL, with each
//! parameter replaced by a column of a JSON list, so its text does not depend on their number.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;

use serde::ser::{Serialize, SerializeMap, Serializer};
use sqlx::AssertSqlSafe;

use super::{Argument, Part, Statement, Write, to_json};

/// Always true, and the planner expects one row to pass. It then uses indexes as it would for a
/// single member, and does not keep a plan that reads a table whole because that is still small.
const AS_ONE_ROW: &str = "member - member = 0";
/// Below Postgres's `deadlock_timeout`, so that the group gives way in a deadlock.
const SHORT_LOCK_WAIT: &str = "(SELECT set_config('lock_timeout', '200', true)) <> ''";

/// The rows of all `selects`, which have the same SQL. Each gets a last column with its select's index.
pub fn reads(selects: &[&Write]) -> Statement<'static> {
    let rows = Vec::from_iter(
        selects
            .iter()
            .enumerate()
            .map(|(member, select)| Row::new(member, select)),
    );
    let (source, names) = source_of(&rows, 1, |_| unreachable!("a read has no earlier write"));
    let mut sql = format!("SELECT found.*, member FROM {source}, LATERAL (SELECT * FROM (");
    selects[0].push_sql(&mut sql, "WHERE TRUE", &names);
    // `OFFSET` keeps each read apart, with the plan that it has by itself.
    let _ = write!(sql, ") AS own OFFSET 0) AS found WHERE {AS_ONE_ROW}");
    sqlx::query(AssertSqlSafe(sql)).bind(to_json(&rows))
}

/// Makes all `commits`, or fails and makes none. It returns each one's result, in no set order.
///
/// Each starts with a guard that updates a session and returns its `id`, and they are sorted by that.
/// A write whose column others use may come once in a commit, and returns an `id` too.
/// `common` are writes of the group itself.
pub fn commits(commits: &[&[Write]], common: &[Write]) -> Statement<'static> {
    let mut parts = BTreeMap::<(Part, &str), Vec<Row>>::new();
    let mut used_columns = BTreeMap::<Part, BTreeSet<&str>>::new();
    for (member, &writes) in commits.iter().chain([&common]).enumerate() {
        let mut places = Vec::with_capacity(writes.len());
        for write in writes {
            let part = write.part.expect("only such writes join a group");
            let mut row = Row::new(member, write);
            for (slot, argument) in write.arguments.iter().enumerate() {
                if let &Argument::Returned(index, column) = argument {
                    let (source, place) = places[index];
                    used_columns.entry(source).or_default().insert(column);
                    row.lookups.push((slot, (source, column), place));
                }
            }
            let rows = parts.entry((part, write.sql)).or_default();
            rows.push(row);
            places.push((part, rows.len()));
        }
    }

    let (mut sql, mut lists) = (String::with_capacity(8192), Vec::new());
    let (mut results, mut last_ordered) = (Vec::new(), None);
    for (index, ((part, _), rows)) in parts.into_iter().enumerate() {
        let (write, mut rows) = (rows[0].write, summed(rows));
        if part == Part::Result {
            // Its first text is the tenant, whose locks all groups must take in the same order.
            rows.sort_by_key(|row| {
                row.write
                    .arguments
                    .iter()
                    .find(|it| matches!(it, Argument::Text(_)))
            });
        }
        let lookup = |(source, column): Source| format!("(SELECT {column} FROM r{})", source as u8);
        let (source, names) = source_of(&rows, index + 2, lookup);
        let mut conditions = format!("FROM {source} WHERE {AS_ONE_ROW}");
        if part == Part::Guard {
            let _ = write!(conditions, " AND {SHORT_LOCK_WAIT}");
        }
        write.push_order(&mut conditions, index, &mut last_ordered);
        let _ = write!(
            sql,
            "{} w{index} AS (",
            if index == 0 { "WITH" } else { "," }
        );
        write.push_sql(&mut sql, &conditions, &names);
        sql += ")";
        lists.push(to_json(&rows));
        if let Some(columns) = used_columns.get(&part) {
            push_returned(&mut sql, part, index, columns);
        }
        if part == Part::Result {
            results.push(format!(" SELECT * FROM w{index}"));
        }
    }
    sql += &results.join(" UNION ALL");
    let statement = sqlx::query(AssertSqlSafe(sql)).bind(commits.len() as i64);
    lists.into_iter().fold(statement, Statement::bind)
}

/// One row with an array for each of the part's `columns`. New ids rise in the order of insertion,
/// so the arrays are in the members' order. Every result uses the guards' row, which checks that all have passed.
fn push_returned(sql: &mut String, part: Part, index: usize, columns: &BTreeSet<&str>) {
    let arrays = Vec::from_iter(
        columns
            .iter()
            .map(|it| format!("array_agg({it} ORDER BY id) AS {it}")),
    );
    let _ = write!(
        sql,
        ", r{} AS MATERIALIZED (SELECT {} FROM w{index}",
        part as u8,
        arrays.join(", ")
    );
    if part == Part::Guard {
        *sql += " HAVING CASE WHEN COUNT(*) = $1 THEN TRUE ELSE refuse_group() END";
    }
    *sql += ")";
}

/// A column that a part returns.
type Source = (Part, &'static str);

/// The arguments of one write. Argument 3 is the field `p3`, or else `p3` is missing and `i3` is its place in an array.
struct Row<'a> {
    member: usize,
    write: &'a Write,
    lookups: Vec<(usize, Source, usize)>,
    /// What other members add to each argument after the shard.
    added: Vec<i64>,
}

impl<'a> Row<'a> {
    fn new(member: usize, write: &'a Write) -> Self {
        Self {
            member,
            write,
            lookups: Vec::new(),
            added: Vec::new(),
        }
    }
}

/// A statement may change a row only once. The sums are sorted, so that groups lock them in the same order.
fn summed(rows: Vec<Row>) -> Vec<Row> {
    let Some(shard) = rows[0].write.shard else {
        return rows;
    };
    let mut sums = BTreeMap::<&[Argument], Row>::new();
    for row in rows {
        let arguments = &row.write.arguments;
        let Some(sum) = sums.get_mut(&arguments[..shard]) else {
            sums.insert(&arguments[..shard], row);
            continue;
        };
        sum.added.resize(arguments.len(), 0);
        for (added, argument) in sum.added.iter_mut().zip(arguments).skip(shard + 1) {
            if let Argument::Integer(Some(amount)) = argument {
                *added = added.saturating_add(*amount);
            }
        }
    }
    sums.into_values().collect()
}

/// The SQL that gives `rows` from the statement's parameter `number`, and the SQL for each of their arguments.
fn source_of(
    rows: &[Row],
    number: usize,
    array: impl Fn(Source) -> String,
) -> (String, Vec<String>) {
    let mut source = format!("json_to_recordset(CAST(${number} AS JSON)) AS given (member BIGINT");
    let mut names = Vec::new();
    for (slot, argument) in rows[0].write.arguments.iter().enumerate() {
        let is_text = matches!(argument, Argument::Text(_));
        let _ = write!(
            source,
            ", p{slot} {}",
            if is_text { "TEXT" } else { "BIGINT" }
        );
        let mut lookups = rows.iter().flat_map(|row| &row.lookups);
        names.push(match lookups.find(|it| it.0 == slot) {
            None => format!("p{slot}"),
            Some(&(_, column, _)) => {
                let _ = write!(source, ", i{slot} INTEGER");
                format!("COALESCE(p{slot}, {}[i{slot}])", array(column))
            }
        });
    }
    (source + ")", names)
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("member", &self.member)?;
        for (slot, argument) in self.write.arguments.iter().enumerate() {
            let name = format_args!("p{slot}");
            match argument {
                Argument::Integer(Some(integer)) => {
                    let added = self.added.get(slot).unwrap_or(&0);
                    fields.serialize_entry(&name, &integer.saturating_add(*added))?
                }
                Argument::Text(Some(text)) => fields.serialize_entry(&name, text)?,
                _ => {}
            }
        }
        for (slot, _, place) in &self.lookups {
            fields.serialize_entry(&format_args!("i{slot}"), place)?;
        }
        fields.end()
    }
}
