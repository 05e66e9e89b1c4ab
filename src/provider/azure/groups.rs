//! The ignore tag on a resource group, which covers everything in it.

use std::{
    collections::BTreeSet,
    sync::{Arc, Once},
};

use jiff::Timestamp;
use tracing::warn;

use super::{
    Azure,
    inventory::Inventory,
    resource::{IN_IGNORED_GROUP, Resource, group_of, group_path},
};
use crate::domain::{Finding, Unknown, names};

/// Marks what is in a tagged group, and returns whether there is one. The findings must then be made anew, because
/// what stays also keeps resources in other groups.
pub async fn mark_ignored(
    azure: &Azure,
    since: Timestamp,
    findings: &[Finding],
    inventory: &mut Inventory,
) -> Result<bool, Unknown> {
    let (mut ignored, ids) =
        (Vec::new(), findings.iter().filter(|it| it.is_leftover()).map(|it| &it.resource.id));
    let places = BTreeSet::from_iter(ids.filter_map(|id| id.split('/').nth(2).zip(group_of(id))));
    for (subscription, group) in places {
        if is_ignored(azure, &group_path(subscription, group), since).await? {
            ignored.push(group);
        }
    }
    let Inventory { balancers, public_ips, private_links, security_groups } = inventory;
    for resource in [balancers, public_ips, private_links, security_groups].into_iter().flatten() {
        if let Some(group) = ignored.iter().find(|group| group_of(&resource.id()) == Some(group)) {
            Arc::make_mut(resource)[IN_IGNORED_GROUP] = format!("the resource group {group}").into();
        }
    }
    Ok(!ignored.is_empty())
}

/// Earlier releases did not ask for the right to read a group. Without it, the group's tag is not honoured.
pub async fn is_ignored(azure: &Azure, path: &str, since: Timestamp) -> Result<bool, Unknown> {
    static WARNING: Once = Once::new();
    let read = async {
        match azure.api.resource(path).await {
            Err(failure) if failure.code == "AuthorizationFailed" => {
                WARNING
                    .call_once(|| warn!(cause = failure.unknown.cause, "cannot see a resource group's tags"));
                Ok(Vec::new())
            }
            group => Ok(Vec::from_iter(group?)),
        }
    };
    let groups = azure.listings.shared(path, since, read).await?.value;
    Ok(groups.iter().any(|group| group.tag(&[names::CLOUD_IGNORE]).is_some()))
}
