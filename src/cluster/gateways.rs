//! Gateways from before the API's version `v1`. They are read so that their load balancers are not taken for gone.

use anyhow::Result;
use kube::api::DynamicObject;

use super::{
    Cluster,
    plain_objects::{PlainKind, PlainObject},
};
use crate::domain::{
    Kind,
    kinds::gateway::{self, INFO},
};

const BETA: PlainKind =
    PlainKind { group: INFO.group, version: "v1beta1", kind: INFO.kind, plural: INFO.plural };

impl Cluster {
    /// Each with its addresses. There are none where `v1` is served, since that shows them all.
    pub async fn beta_gateways(&self) -> Result<Vec<(PlainObject, Vec<String>)>> {
        if self.serves(Kind::Gateway).await? {
            return Ok(Vec::new());
        }
        let addresses = |it: &DynamicObject| gateway::addresses(&it.data["status"]["addresses"]).collect();
        self.plain_objects(BETA, None, addresses).await
    }
}
