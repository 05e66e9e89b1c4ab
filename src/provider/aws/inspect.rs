//! A closer look at leftovers: the ignore tag, deletion protection, what uses them, and whose backends they serve.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    Place,
    assets::machines::pool_of,
    backends::{Backend, VpcMachines, Whose},
    details::{self, Details, DetailsCache},
    find::{BALANCER, CLASSIC, SECURITY_GROUP, TARGET_GROUP, is_opted_out},
    inventory::Inventory,
    owner::{cluster_names, is_among},
    rules::RULE,
    session::Session,
    wire::{self, Tags},
};
use crate::{
    domain::{Backends, Finding, Proof, ResourceId, Scope, Unknown},
    provider::{Environment, snapshot::Snapshots},
};

/// The key in a finding's handle for the role that its delete needs.
pub const ROLE: &str = "role";

pub struct Inspector {
    environment: Environment,
    details: DetailsCache,
    machines: Snapshots<VpcMachines>,
    /// The VPCs that have the ignore tag.
    ignored_vpcs: Snapshots<Vec<String>>,
    instances: Snapshots<Instances>,
}

#[derive(Default)]
struct Instances {
    /// By instance: the other cluster that it is tagged for.
    other_clusters: HashMap<String, String>,
    of_karpenter: HashSet<String>,
}

pub struct Inspection<'a> {
    pub session: &'a Session,
    pub scope: &'a Scope,
    pub inventory: &'a Inventory,
    /// The addresses that the object's status has shown.
    pub addresses: &'a [String],
    pub since: Timestamp,
}

impl Inspector {
    pub fn new(environment: &Environment) -> Self {
        let clock = environment.clock;
        Self {
            environment: environment.clone(),
            details: DetailsCache::new(clock),
            machines: Snapshots::new(clock),
            ignored_vpcs: Snapshots::new(clock),
            instances: Snapshots::new(clock),
        }
    }

    pub async fn inspect(
        &self,
        inspection: &Inspection<'_>,
        findings: &mut [Finding],
    ) -> Result<(), Unknown> {
        let Inspection { session, scope, inventory, since, .. } = *inspection;
        if !findings.iter().any(Finding::is_leftover) {
            return Ok(());
        }
        let place = Place::of(scope)?;
        let (machines, ignored_vpcs) = tokio::try_join!(
            self.machines.get(scope, since, VpcMachines::read(session, &self.environment, place)),
            self.ignored_vpcs(session, scope, since),
        )?;
        let mut needed_rules = Vec::new();
        for finding in findings.iter_mut().filter(|finding| finding.is_leftover()) {
            // A rule's id starts with that of its security group.
            let id = finding.resource.id.clone();
            let whole = id.split_once('/').filter(|_| finding.resource.kind == RULE).map_or(&*id, |it| it.0);
            let api = inventory.api_for(whole, place, session);
            if let Some(role) = api.role {
                finding.handle[ROLE] = role.into();
            }
            let vpc = inventory.vpc_of(whole).unwrap_or(place.vpc);
            finding.check_ignore_tag(ignored_vpcs.iter().any(|it| it == vpc).then_some(vpc));
            match &*finding.resource.kind {
                SECURITY_GROUP => {
                    if let Some(interface) = machines.value.user_of(&id) {
                        finding.spare(format!("network interface {interface} uses it"));
                        needed_rules.extend(finding.used_by.iter().filter(|user| user.kind == RULE).cloned());
                    }
                }
                CLASSIC | BALANCER | TARGET_GROUP => {
                    let details = self.details.get(api, inventory, &finding.resource, since).await?;
                    finding.check_ignore_tag(details.tags.as_ref().is_some_and(is_opted_out).then_some("it"));
                    // What the user keeps may serve anything, and that says nothing of this cluster.
                    if !finding.is_leftover() {
                        continue;
                    }
                    check_details(finding, &details, inventory);
                    let backends = match self.backends(inspection, finding, &details, &machines.value).await?
                    {
                        Backends::Own(node)
                            if finding.resource.kind == CLASSIC && inspection.addresses.is_empty() =>
                        {
                            details::classic_backends(api, &id, node).await
                        }
                        backends => backends,
                    };
                    finding.check_backends(backends);
                }
                _ => {}
            }
            if finding.resource.kind == BALANCER {
                finding.check_users(self.frontends(inspection, &id).await?);
            }
        }
        for finding in findings.iter_mut().filter(|finding| needed_rules.contains(&finding.resource)) {
            finding.spare("a machine in the security group that it admits needs it");
        }
        Ok(())
    }

    pub async fn ignored_vpcs(
        &self,
        session: &Session,
        scope: &Scope,
        since: Timestamp,
    ) -> Result<Arc<Vec<String>>, Unknown> {
        Ok(self.ignored_vpcs.get(scope, since, ignored_vpcs(session, Place::of(scope)?)).await?.value)
    }

    async fn instances(&self, inspection: &Inspection<'_>) -> Result<Arc<Instances>, Unknown> {
        let Inspection { session, scope, since, .. } = *inspection;
        Ok(self.instances.get(scope, since, instances(session, Place::of(scope)?)).await?.value)
    }

    /// The target groups that have this ALB as their target, as for an NLB in front of it. They may be anyone's.
    async fn frontends(&self, inspection: &Inspection<'_>, arn: &str) -> Result<Vec<ResourceId>, Unknown> {
        let Inspection { session, scope, inventory, since, .. } = *inspection;
        let mut users = Vec::new();
        for group in inventory.target_groups.iter().map(|group| &group.item) {
            if group.target_type.as_deref() == Some("alb") && arn.contains(":loadbalancer/app/") {
                let user = ResourceId::new(TARGET_GROUP, &group.target_group_arn);
                let api = inventory.api_for(&user.id, Place::of(scope)?, session);
                let details = self.details.get(api, inventory, &user, since).await?;
                users.extend(details.backends.iter().any(|backend| backend.id == arn).then_some(user));
            }
        }
        Ok(users)
    }

    async fn backends(
        &self,
        inspection: &Inspection<'_>,
        finding: &Finding,
        details: &Details,
        machines: &VpcMachines,
    ) -> Result<Backends, Unknown> {
        let (mut own, mut strangers) = (Vec::new(), Vec::new());
        for backend in &details.backends {
            match machines.whose(backend) {
                Whose::Nobodys => {}
                Whose::Ours => own.push(backend),
                // The pods of a hybrid node are outside the VPC, and need not be in a range that their Node names.
                Whose::Unclear if self.environment.has_pod_at(&backend.id).await => own.push(backend),
                whose => strangers.push((backend, whose)),
            }
        }
        let Some(backend) = strangers.first().map(|(backend, _)| backend.id.clone()) else {
            let healthy = own.iter().find(|backend| backend.healthy != Some(false));
            return Ok(healthy.map_or(Backends::Idle, |backend| Backends::Own(backend.id.clone())));
        };
        // Only its name points to this object, so it may belong to a namesake in another cluster.
        if own.is_empty() && finding.proof == Proof::Name {
            let owner = self.other_owner(inspection, finding, &strangers, machines).await?;
            if let Some(owner) = owner {
                return Ok(Backends::Foreign { backend, owner });
            }
        }
        if self.environment.cluster.is_some() {
            return Ok(Backends::Unclear(backend));
        }
        // A sweep may excuse Karpenter's machines, so one of those is named only if there is no other backend.
        let of_karpenter = &self.instances(inspection).await?.of_karpenter;
        let named = strangers.iter().map(|(backend, whose)| match whose {
            Whose::Machine(id) if of_karpenter.contains(*id) => (true, (*id).to_owned()),
            _ => (false, backend.id.clone()),
        });
        Ok(Backends::Unclear(
            named.min_by_key(|(is_karpenters, _)| *is_karpenters).map_or(backend, |it| it.1),
        ))
    }

    /// A machine that is no Node may be a former one, so it takes more to call it someone else's.
    async fn other_owner(
        &self,
        inspection: &Inspection<'_>,
        finding: &Finding,
        strangers: &[(&Backend, Whose<'_>)],
        machines: &VpcMachines,
    ) -> Result<Option<String>, Unknown> {
        let Inspection { inventory, addresses, .. } = *inspection;
        let is_part_of =
            |arn: &String| finding.used_by.iter().chain([&finding.resource]).any(|it| it.id == *arn);
        let balancers =
            Vec::from_iter(inventory.balancers.iter().filter(|it| is_part_of(&it.item.load_balancer_arn)));
        let instances =
            strangers.iter().map(|(_, whose)| if let Whose::Machine(id) = whose { Some(*id) } else { None });
        let is_published = balancers.iter().any(|balancer| is_among(&balancer.item.dns_name, addresses));
        let Some(instances) = instances.collect::<Option<Vec<_>>>().filter(|_| !is_published) else {
            return Ok(None);
        };
        let clusters = &self.instances(inspection).await?.other_clusters;
        if let Some(names) = instances.iter().map(|id| clusters.get(*id)).collect::<Option<Vec<_>>>() {
            return Ok(names.first().map(|name| format!("cluster {name}")));
        }
        // A second cluster of the same name has the same tags. Its load balancer works, and was never this object's.
        let is_twins = machines.has_nodes()
            && !addresses.is_empty()
            && !balancers.is_empty()
            && strangers.iter().any(|(backend, _)| backend.healthy == Some(true));
        Ok(is_twins.then(|| "another cluster of the same name".to_owned()))
    }
}

async fn ignored_vpcs(session: &Session, place: Place<'_>) -> Result<Vec<String>, Unknown> {
    let vpcs = place.list_in_vpcs::<wire::VpcPage>(session, "DescribeVpcs").await?;
    Ok(vpcs.into_iter().filter(|vpc| is_opted_out(&vpc.tag_set)).map(|vpc| vpc.vpc_id).collect())
}

async fn instances(session: &Session, place: Place<'_>) -> Result<Instances, Unknown> {
    let mut all = Instances::default();
    for instance in place.instances(session).await? {
        let is_ours = cluster_names(&instance.tag_set).any(|name| place.is_cluster(name));
        let other = cluster_names(&instance.tag_set).next().filter(|_| !is_ours);
        all.other_clusters.extend(other.map(|name| (instance.instance_id.clone(), name.to_owned())));
        all.of_karpenter.extend(pool_of(&instance, place).map(|_| instance.instance_id.clone()));
    }
    Ok(all)
}

fn check_details(finding: &mut Finding, details: &Details, inventory: &Inventory) {
    let Some(tags) = &details.tags else { return finding.obstruct("it is listed, but cannot be read") };
    finding.check_protection(details.protected);
    let owner_tags = |tags: &Tags| -> Vec<(String, String)> {
        let is_owner_tag = |key: &String| {
            ["cluster", "Cluster", "/stack", "/service-name"].iter().any(|part| key.contains(part))
        };
        tags.0.clone().into_iter().filter(|(key, _)| is_owner_tag(key)).collect()
    };
    let listed = inventory.tags_of(&finding.resource.id).filter(|_| finding.proof != Proof::Uid);
    if listed.is_some_and(|listed| owner_tags(listed) != owner_tags(tags)) {
        finding.obstruct("its owner tags have changed since they were listed");
    }
}
