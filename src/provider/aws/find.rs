//! Picks one object's resources out of an inventory. Pure.

use super::{
    inventory::{Inventory, Tagged},
    owner::{Owner, names_an_owner, tagged_clusters},
    rules,
    wire::{self, Tags},
};
use crate::domain::{Check, Finding, Proof, Reach, ResourceId, Standing, kinds::service::uid_name_in, names};

pub const CLASSIC: &str = "classic-load-balancer";
pub const BALANCER: &str = "load-balancer";
pub const TARGET_GROUP: &str = "target-group";
pub const SECURITY_GROUP: &str = "security-group";

const NAMED_AFTER_UID: &str = "named after the object's UID";

pub fn findings(inventory: &Inventory, owner: &mut Owner) -> Vec<Finding> {
    owner.other_clusters = other_clusters(inventory, owner);
    let owner = &*owner;
    let mut found: Vec<_> = inventory.classics.iter().filter_map(|item| classic(item, owner)).collect();
    found.extend(inventory.balancers.iter().filter_map(|item| balancer(item, owner, inventory)));
    let balancers = found.clone();
    found.extend(
        inventory.target_groups.iter().filter_map(|item| target_group(item, owner, inventory, &balancers)),
    );
    found.extend(
        inventory
            .security_groups
            .iter()
            .filter_map(|item| security_group(item, owner, inventory, &balancers)),
    );
    rules::add_findings(&mut found, inventory, owner);
    // An Ingress in any namespace can join a group. Every other name and tag is derived from the object's own.
    let reach = if owner.groups().next().is_some() { Reach::Kind } else { Reach::Namesake };
    found.into_iter().map(|finding| finding.within(reach).known_as(owner.groups())).collect()
}

/// A controller may know the cluster by another name. That must not make its resources look gone, so the name is
/// taken from the object's load balancer, and from what was recorded without a proof.
fn other_clusters(inventory: &Inventory, owner: &Owner) -> Vec<String> {
    let is_unproven =
        |id: &String| owner.query.record.resources.iter().any(|it| !it.anchored && it.resource.id == *id);
    let balancers = inventory.balancers.iter().filter(|Tagged { item, .. }| {
        owner.uid_name.as_ref() == Some(&item.load_balancer_name)
            || owner.has_published(&item.dns_name)
            || is_unproven(&item.load_balancer_arn)
    });
    let target_groups =
        inventory.target_groups.iter().filter(|group| is_unproven(&group.item.target_group_arn));
    let security_groups = inventory.security_groups.iter().filter(|group| is_unproven(&group.group_id));
    let tags = (balancers.map(|balancer| &*balancer.tags))
        .chain(target_groups.map(|group| &*group.tags))
        .chain(security_groups.map(|group| &group.tag_set));
    let is_ours = |tags: &&Tags| tagged_clusters(tags).any(|name| owner.place.is_cluster(name));
    let others = tags.filter(|tags| owner.is_named_in(tags) && !is_ours(tags));
    others.flat_map(tagged_clusters).map(str::to_owned).collect()
}

/// Does not count as the check of the tag, since the VPC may have it too, and listed tags may be old.
pub fn spare_if_opted_out(finding: &mut Finding, tags: &Tags) {
    if is_opted_out(tags) {
        finding.is_shared_in_cluster = false;
        finding.spare(format!("it is tagged {}", names::CLOUD_IGNORE));
    }
}

pub fn is_opted_out(tags: &Tags) -> bool {
    tags.get(names::CLOUD_IGNORE).is_some()
}

fn finish(mut finding: Finding, tags: &Tags) -> Finding {
    spare_if_opted_out(&mut finding, tags);
    finding
}

/// A resource on record stays the object's if it loses its tags, but not if it gets another owner's.
fn on_record(resource: &ResourceId, tags: &Tags, owner: &Owner) -> Option<Finding> {
    (owner.query.record.has_seen(resource) && !names_an_owner(tags))
        .then(|| unproven(resource, "seen earlier, but no longer tagged as this object's", owner))
}

fn unproven(resource: &ResourceId, evidence: &str, owner: &Owner) -> Finding {
    Finding::leftover(resource.clone(), Proof::None, evidence).wanted_if(owner.query.record.current.is_some())
}

fn classic(classic: &wire::Classic, owner: &Owner) -> Option<Finding> {
    let name = &classic.load_balancer_name;
    (owner.uid_name.as_ref() == Some(name)).then(|| {
        Finding::leftover(ResourceId::new(CLASSIC, name), Proof::Uid, NAMED_AFTER_UID)
            .wanted_if(owner.wants("classic"))
            .reached_at([&*classic.dns_name])
            // It has no such setting, and no other resource can link to it.
            .exempt_from(&[Check::Protection, Check::Users])
    })
}

fn balancer(
    Tagged { item, tags }: &Tagged<wire::Balancer>,
    owner: &Owner,
    inventory: &Inventory,
) -> Option<Finding> {
    let resource = ResourceId::new(BALANCER, &item.load_balancer_arn);
    let by_name = (owner.uid_name.as_ref() == Some(&item.load_balancer_name)).then(|| {
        Finding::leftover(resource.clone(), Proof::Uid, NAMED_AFTER_UID).wanted_if(owner.wants("nlb"))
    });
    let by_tags = || {
        let mut finding = owner.by_stack_tags(&resource, tags, false)?;
        if owner.is_uid_hashed_name(&item.load_balancer_name) {
            finding.proof = Proof::Uid;
        }
        Some(finding)
    };
    let by_address = || {
        // A restored Service shows the address of its source, whose UID is in the load balancer's name.
        let is_anothers = uid_name_in(&item.load_balancer_name) == Some(&item.load_balancer_name);
        (owner.has_published(&item.dns_name) && owner.is_named_in(tags) && !is_anothers).then(|| {
            unproven(&resource, "its address was the object's, but it is not tagged for this cluster", owner)
        })
    };
    let mut finding =
        by_name.or_else(by_tags).or_else(by_address).or_else(|| on_record(&resource, tags, owner))?;
    if finding.is_leftover() {
        keep_for_other_target_groups(&mut finding, inventory, owner);
    }
    Some(finish(finding.reached_at([&*item.dns_name]), tags))
}

/// Another owner's target group counts even while it is empty, as it is whenever their pods are scaled to zero.
fn keep_for_other_target_groups(balancer: &mut Finding, inventory: &Inventory, owner: &Owner) {
    for Tagged { item, tags } in &inventory.target_groups {
        let arn = &item.target_group_arn;
        if !item.load_balancer_arns.contains(&balancer.resource.id) || owner.is_tagged_own(tags) {
            continue;
        }
        let is_marked =
            names_an_owner(tags) || tagged_clusters(tags).any(|name| !owner.place.is_cluster(name));
        let may_be_own = is_named_like_own(item, owner) && balancer.proof == Proof::Uid
            || owner.query.record.has_seen(&ResourceId::new(TARGET_GROUP, arn));
        if is_marked {
            balancer.is_shared_in_cluster |= tagged_clusters(tags).any(|name| owner.place.is_cluster(name));
            balancer.spare(format!("it forwards to another owner's {TARGET_GROUP} {arn}"));
        } else if !may_be_own {
            balancer.obstruct(format!(
                "it forwards to {TARGET_GROUP} {arn}, which no controller made for the object"
            ));
        }
    }
}

fn is_named_like_own(group: &wire::TargetGroup, owner: &Owner) -> bool {
    group.target_group_arn.split('/').nth(1).is_some_and(|name| name.starts_with(&owner.name_prefix()))
}

fn target_group(
    Tagged { item, tags }: &Tagged<wire::TargetGroup>,
    owner: &Owner,
    inventory: &Inventory,
    balancers: &[Finding],
) -> Option<Finding> {
    let resource = ResourceId::new(TARGET_GROUP, &item.target_group_arn);
    // Older service controllers tagged their target groups late, or not at all.
    let untagged = || {
        let is_in =
            |own: &Finding| own.proof == Proof::Uid && item.load_balancer_arns.contains(&own.resource.id);
        (is_named_like_own(item, owner) && !names_an_owner(tags) && balancers.iter().any(is_in)).then(|| {
            unproven(&resource, "in the object's load balancer and named like its own, but not tagged", owner)
        })
    };
    let mut finding = (owner.by_service_tag(&resource, tags))
        .or_else(|| owner.by_stack_tags(&resource, tags, true))
        .or_else(untagged)
        .or_else(|| on_record(&resource, tags, owner))?;
    let mut users = Vec::new();
    for user in inventory.balancers_of(item) {
        match balancers.iter().find(|balancer| balancer.resource == user) {
            // A target group of this Ingress holds it, even though the load balancer that its group shares does not.
            Some(shared) if matches!(shared.standing, Standing::Spared(_)) && is_members_own(tags, owner) => {
                finding.obstruct(format!(
                    "a rule of the shared {user} forwards to it; only its controller removes that"
                ));
            }
            Some(_) => users.push(user),
            // A target group in another load balancer is not this object's, even if the object asks for it.
            None => finding.standing = Standing::Spared(format!("{user} uses it")),
        }
    }
    finding.check_users(users);
    Some(finish(anchored(finding, balancers), tags).exempt_from(&[Check::Protection]))
}

fn is_members_own(tags: &Tags, owner: &Owner) -> bool {
    let prefix = format!("{}-", owner.query.object.path());
    let tag =
        |suffix: &str| tags.0.iter().find(|(key, _)| key.starts_with("ingress.") && key.ends_with(suffix));
    tag("/stack").is_some_and(|(_, stack)| !stack.contains('/'))
        && tag("/resource").is_some_and(|(_, part)| part.starts_with(&prefix))
}

fn security_group(
    group: &wire::SecurityGroup,
    owner: &Owner,
    inventory: &Inventory,
    balancers: &[Finding],
) -> Option<Finding> {
    let (resource, tags) = (ResourceId::new(SECURITY_GROUP, &group.group_id), &group.tag_set);
    let named_after_uid =
        |kind| Finding::leftover(resource.clone(), Proof::Uid, NAMED_AFTER_UID).wanted_if(owner.wants(kind));
    let is_classics =
        owner.uid_name.is_some() && group.group_name.strip_prefix("k8s-elb-") == owner.uid_name.as_deref();
    let looks_hashed = owner.has_uid_hashed_names()
        && group.group_name.starts_with("k8s-")
        && group.group_name.starts_with(&owner.name_prefix());
    let is_hashed = looks_hashed && owner.uid_hashed_security_group_names().contains(&group.group_name);

    let mut finding = match owner.by_stack_tags(&resource, tags, false) {
        Some(finding) if is_hashed => Finding { proof: Proof::Uid, ..finding },
        Some(finding) => finding,
        None if is_classics => named_after_uid("classic"),
        None if is_hashed && owner.uid_name.is_some() && !names_an_owner(tags) => named_after_uid("nlb"),
        None if looks_hashed
            && owner.has_cluster_tag(tags)
            && is_on_own_balancer(group, inventory, balancers) =>
        {
            unproven(&resource, "on the object's load balancer, and named like its security group", owner)
        }
        None => on_record(&resource, tags, owner)?,
    };
    finding.check_users(balancers_with(group, inventory));
    // A controller makes the group before the load balancer.
    finding.is_unused = finding.used_by.is_empty() && !balancers.is_empty();
    Some(finish(anchored(finding, balancers), tags).exempt_from(&[Check::Protection, Check::Backends]))
}

pub fn balancers_with<'a>(
    group: &'a wire::SecurityGroup,
    inventory: &'a Inventory,
) -> impl Iterator<Item = ResourceId> + 'a {
    let classics = (inventory.classics.iter())
        .filter(|classic| classic.security_groups.contains(&group.group_id))
        .map(|classic| ResourceId::new(CLASSIC, &classic.load_balancer_name));
    let balancers = (inventory.balancers.iter())
        .filter(|balancer| balancer.item.security_groups.contains(&group.group_id))
        .map(|balancer| ResourceId::new(BALANCER, &balancer.item.load_balancer_arn));
    classics.chain(balancers)
}

fn is_on_own_balancer(group: &wire::SecurityGroup, inventory: &Inventory, balancers: &[Finding]) -> bool {
    balancers_with(group, inventory).any(|user| balancers.iter().any(|own| own.resource == user))
}

/// Strengthens a proof by tags if the resource is attached to a load balancer that is proven by UID.
/// Attachment alone is no proof, since users attach their own resources.
fn anchored(mut finding: Finding, balancers: &[Finding]) -> Finding {
    let is_proven_by_uid = |user: &ResourceId| {
        balancers.iter().any(|balancer| balancer.resource == *user && balancer.proof == Proof::Uid)
    };
    if finding.proof == Proof::Name && finding.used_by.iter().any(is_proven_by_uid) {
        finding.proof = Proof::Attached;
    }
    finding
}
