//! Columns that hold JSON.

use serde::de::DeserializeOwned;
use sqlx::Row;
use sqlx::any::AnyRow;

use crate::store::Result;

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("stored types have only string keys")
}

pub trait JsonColumns {
    fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T>;
    fn optional_json<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>>;

    /// Logs JSON that cannot be read and returns `fallback`, so that one damaged row does not fail a list.
    fn json_or<T: DeserializeOwned>(
        &self,
        column: &str,
        fallback: impl FnOnce() -> T,
    ) -> Option<T> {
        self.optional_json(column).unwrap_or_else(|error| {
            tracing::error!(column, "a row is damaged: {error}");
            Some(fallback())
        })
    }
}

impl JsonColumns for AnyRow {
    fn json<T: DeserializeOwned>(&self, column: &str) -> Result<T> {
        Ok(serde_json::from_str(self.try_get(column)?)?)
    }

    fn optional_json<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>> {
        let json: Option<&str> = self.try_get(column)?;
        Ok(json.map(serde_json::from_str).transpose()?)
    }
}
