//! Reads who a user is from the claims of an OIDC token.

use claw_config::{OidcConfig, canonical_user};
use serde_json::Value;

use super::error::{Error, Result};
use super::principal::scopes;
use crate::domain::{Identity, IdentitySource};

/// The token's signature, issuer, audience and expiry must have been checked.
pub fn identity_from(claims: &Value, config: &OidcConfig) -> Result<Identity> {
    let user_claim = config.user_claim.as_deref().unwrap_or("sub");
    let verified = &claims["email_verified"];
    if user_claim == "email" && (verified == false || verified == "false") {
        return Err(Error::NoValidUser(
            "the token's email address is not verified".into(),
        ));
    }
    let is_verified = verified == true || verified == "true" || user_claim == "email";
    let email = claims["email"]
        .as_str()
        .filter(|it| is_verified && !it.contains(char::is_control));
    let name = text(claim(claims, user_claim)).ok_or_else(|| not_one_value(user_claim))?;
    let organization = (config.tenant_claim.as_deref()).map(|it| organization(claims, it));
    let groups = config.groups_claim.as_deref().map(|it| groups(claims, it));
    let claimed_scopes = config.scopes_claim.as_deref().map(|it| {
        let values = values(claim(claims, it));
        scopes(values.iter().flat_map(|value| value.split(' ')))
    });
    Ok(Identity {
        organization: organization.transpose()?,
        groups: groups.transpose()?.unwrap_or_default(),
        claimed_scopes,
        subject: text(&claims["sub"]).filter(|it| !it.contains(char::is_control)),
        stated_at: claims["iat"].as_i64(),
        verified_email: email.map(canonical_user),
        ..Identity::new(IdentitySource::Oidc, &name)
    })
}

/// With several, the user's tenant would depend on their order.
fn organization(claims: &Value, name: &str) -> Result<String> {
    let only = <[String; 1]>::try_from(values(claim(claims, name)));
    only.map(|[it]| it).map_err(|_| not_one_value(name))
}

/// Entra leaves out a list of over 200 groups, and says so in `_claim_names` or `hasgroups`.
/// Reading that as no groups would give the user what `*` gives.
fn groups(claims: &Value, name: &str) -> Result<Vec<String>> {
    let listed = claim(claims, name);
    let has_groups = &claims["hasgroups"];
    let is_left_out = !claims["_claim_names"][name].is_null()
        || (name == "groups" && (has_groups == true || has_groups == "true"));
    if listed.is_null() && is_left_out {
        return Err(Error::NoValidUser(format!(
            "the identity provider left the claim {name} out of the token, because this user is in too many groups: have it send only the groups assigned to this application, or use app roles"
        )));
    }
    Ok(values(listed))
}

/// Providers send one value, a list, or a map whose keys are the values, as Keycloak's `organization` can be.
fn values(claim: &Value) -> Vec<String> {
    match claim {
        Value::Array(items) => items.iter().flat_map(values).collect(),
        Value::Object(map) => map.keys().cloned().collect(),
        one => Vec::from_iter(text(one)),
    }
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

fn not_one_value(name: &str) -> Error {
    Error::NoValidUser(format!("the token needs one value in the claim {name}"))
}

/// A name may hold dots, as a URL does, or be a path such as `realm_access.roles`.
fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    let nested = || name.split('.').fold(claims, |node, part| &node[part]);
    claims.get(name).unwrap_or_else(nested)
}
