//! What takes calls for each load balancer or target group: fresh tags, deletion protection and backends.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{
    api::{Api, Call, Service},
    backends::Backend,
    find::{BALANCER, CLASSIC},
    inventory::Inventory,
    tags::read_tags,
    wire::{self, Tags, Wrapped},
};
use crate::domain::{Backends, Clock, ResourceId, TimeMath, Unknown};

/// Longer than any caller would accept details for.
const FORGET_AFTER: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Details {
    /// Unset if the resource has gone since the listing.
    pub tags: Option<Tags>,
    pub protected: bool,
    pub backends: Vec<Backend>,
}

pub struct DetailsCache {
    clock: Clock,
    by_resource: Mutex<HashMap<ResourceId, (Timestamp, Arc<Details>)>>,
}

impl DetailsCache {
    pub fn new(clock: Clock) -> Self {
        Self { clock, by_resource: Mutex::default() }
    }

    /// By reads no older than `since`.
    pub async fn get(
        &self,
        api: Api<'_>,
        inventory: &Inventory,
        resource: &ResourceId,
        since: Timestamp,
    ) -> Result<Arc<Details>, Unknown> {
        let cached = self.by_resource.lock().get(resource).cloned();
        if let Some((_, details)) = cached.filter(|(read_at, _)| *read_at >= since) {
            return Ok(details);
        }
        let read_at = self.clock.now();
        let details = Arc::new(read(Api { reads_details: true, ..api }, inventory, resource).await?);
        let mut cache = self.by_resource.lock();
        cache.retain(|_, (earlier, _)| read_at.elapsed_since(*earlier) < FORGET_AFTER);
        cache.insert(resource.clone(), (read_at, details.clone()));
        Ok(details)
    }
}

async fn read(api: Api<'_>, inventory: &Inventory, resource: &ResourceId) -> Result<Details, Unknown> {
    let id = &resource.id;
    let service = if resource.kind == CLASSIC { Service::Classic } else { Service::Elb };
    let tags = read_tags(api, service, &[id]).await?.and_then(|mut found| found.remove(id));
    let mut details = Details { tags, ..Details::default() };
    if resource.kind == CLASSIC {
        let classics = inventory.classics.iter().filter(|classic| classic.load_balancer_name == *id);
        let instances = classics.flat_map(|classic| &*classic.instances);
        details.backends.extend(instances.map(|it| Backend { id: it.instance_id.clone(), healthy: None }));
    }
    if resource.kind == BALANCER {
        let call = Call::new(Service::Elb, "DescribeLoadBalancerAttributes").with("LoadBalancerArn", id);
        let attributes = api.call_unless_missing::<Wrapped<wire::Attributes>>(&call).await?;
        details.protected = attributes
            .is_some_and(|found| found.result.attributes.get("deletion_protection.enabled") == Some("true"));
    }
    // A load balancer serves the targets of every group in it, also of groups that the user brought.
    let groups = inventory.target_groups.iter().map(|group| &group.item);
    for group in groups.filter(|group| group.target_group_arn == *id || group.load_balancer_arns.contains(id))
    {
        let call =
            Call::new(Service::Elb, "DescribeTargetHealth").with("TargetGroupArn", &group.target_group_arn);
        let health = api.call_unless_missing::<Wrapped<wire::TargetHealthDescriptions>>(&call).await?;
        let targets = health.into_iter().flat_map(|health| health.result.target_health_descriptions);
        details.backends.extend(
            targets.map(|target| Backend {
                healthy: Some(target.target_health.may_serve()),
                id: target.target.id,
            }),
        );
    }
    Ok(details)
}

/// `node` is one of the Nodes in a classic load balancer. The right to ask for their health is optional.
pub async fn classic_backends(api: Api<'_>, classic: &str, node: String) -> Backends {
    let call = Call::new(Service::Classic, "DescribeInstanceHealth").with("LoadBalancerName", classic);
    match api.call::<Wrapped<wire::InstanceStates>>(&call).await {
        Ok(states) if states.result.instance_states.iter().all(|it| it.state == "OutOfService") => {
            Backends::Idle
        }
        Ok(_) => Backends::Own(node),
        Err(_) => Backends::Own(format!("{node} (elasticloadbalancing:DescribeInstanceHealth failed)")),
    }
}
