//! The list of users that admins see.

use serde::Serialize;
use sqlx::Row;

use crate::domain::{Identity, Tenant};
use crate::store::database::JsonColumns;
use crate::store::{Result, Store};

pub struct UserFilter {
    /// Part of a name, an address or a tenant, in any letter case.
    pub search: String,
    pub disabled: Option<bool>,
    /// Whether they have a former tenant.
    pub moved: Option<bool>,
    /// The id of the last user on the page before.
    pub after: String,
}

/// A disabled name that no stored user has is listed with that name as its id, and an empty tenant.
#[derive(Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ListedUser {
    pub id: String,
    name: String,
    tenant: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    former_tenant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    email: Option<String>,
    /// As the proxy or provider named them.
    groups: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_seen_at: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_seen_at: Option<i64>,
    disabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    disabled_at: Option<i64>,
}

impl Store {
    /// In the order of their ids. The read counts against `share`.
    pub async fn list_users(
        &self,
        share: &Tenant,
        filter: &UserFilter,
        limit: i64,
    ) -> Result<Vec<ListedUser>> {
        let select = sqlx::query(
            r"SELECT id, name, tenant, former_tenant, verified_email, identity, first_seen_at, last_seen_at, disabled_at FROM (
                SELECT id, users.name AS name, folded_name, tenant, former_tenant, verified_email, identity, first_seen_at, last_seen_at,
                    COALESCE(by_name.disabled_at, by_email.disabled_at) AS disabled_at
                FROM users LEFT JOIN disabled_users AS by_name ON by_name.name = folded_name
                    LEFT JOIN disabled_users AS by_email ON by_email.name = verified_email
                UNION ALL SELECT name, name, name, '', NULL, NULL, NULL, NULL, NULL, disabled_at FROM disabled_users AS blocked
                WHERE NOT EXISTS (SELECT 1 FROM users WHERE folded_name = blocked.name)
                    AND NOT EXISTS (SELECT 1 FROM users WHERE verified_email = blocked.name)
            ) AS listed
            WHERE id > $1 AND (folded_name LIKE $2 ESCAPE '\' OR verified_email LIKE $2 ESCAPE '\' OR LOWER(tenant) LIKE $2 ESCAPE '\')
                AND $3 <> (CASE WHEN disabled_at IS NULL THEN 1 ELSE 0 END) AND $4 <> (CASE WHEN former_tenant IS NULL THEN 1 ELSE 0 END)
            ORDER BY id LIMIT $5",
        );
        let literal = (filter
            .search
            .to_lowercase()
            .replace('\\', r"\\")
            .replace('%', r"\%"))
        .replace('_', r"\_");
        let flag = |wanted: Option<bool>| wanted.map_or(-1, i64::from);
        let select = select
            .bind(filter.after.as_str())
            .bind(format!("%{literal}%"));
        let select = select
            .bind(flag(filter.disabled))
            .bind(flag(filter.moved))
            .bind(limit);
        let rows = self.for_reading(share).rows(select).await?;
        let users = rows.iter().map(|row| {
            let identity: Option<Identity> = row.optional_json("identity")?;
            let disabled_at: Option<i64> = row.try_get("disabled_at")?;
            Ok(ListedUser {
                id: row.try_get("id")?,
                name: row.try_get("name")?,
                tenant: row.try_get("tenant")?,
                former_tenant: row.try_get("former_tenant")?,
                email: row.try_get("verified_email")?,
                groups: identity.map(|it| it.groups).unwrap_or_default(),
                first_seen_at: row.try_get("first_seen_at")?,
                last_seen_at: row.try_get("last_seen_at")?,
                disabled: disabled_at.is_some(),
                disabled_at,
            })
        });
        users.collect()
    }
}
