//! Reading runs.

mod reads;
mod row;

pub(crate) use row::{run_columns, run_from};
