//! What a cluster has and demands, as far as its list of APIs tells.

use std::collections::BTreeSet;

use kube::Client;
use strum::IntoEnumIterator;

use crate::object::Kind;

const OPENSHIFT_GROUP: &str = "security.openshift.io";

#[derive(Clone, Default, PartialEq)]
pub struct Platform {
    pub kinds: BTreeSet<Kind>,
    /// OpenShift gives each pod a user of its namespace's range, and refuses any other.
    pub assigns_users: bool,
    pub operator_namespace: String,
}

impl Platform {
    pub async fn discover(client: &Client) -> kube::Result<Self> {
        let groups = client.list_api_groups().await?.groups;
        let mut kinds =
            BTreeSet::from_iter(Kind::iter().filter(|kind| !Kind::OPTIONAL.contains(kind)));
        for kind in Kind::OPTIONAL {
            let wanted = kind.resource();
            let mut versions = groups.iter().flat_map(|group| &group.versions);
            if versions.any(|version| version.group_version == wanted.api_version) {
                let listed = client.list_api_group_resources(&wanted.api_version).await?;
                if listed.resources.iter().any(|it| it.name == wanted.plural) {
                    kinds.insert(kind);
                }
            }
        }
        Ok(Self {
            kinds,
            assigns_users: groups.iter().any(|group| group.name == OPENSHIFT_GROUP),
            operator_namespace: client.default_namespace().to_owned(),
        })
    }

    pub fn is_gke(&self) -> bool {
        self.kinds.contains(&Kind::GcpBackendPolicy)
    }
}
