//! One listing of everything that load balancing can leave in a VPC.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{
    Place,
    api::{Api, Call, Service},
    find::BALANCER,
    wire::{self, Tags, Wrapped},
};
use crate::{
    clock::{self, TimeMath},
    provider::{ResourceId, Unknown},
};

pub const TAG_BATCH: usize = 20;
/// Owner tags do not change, and they are read again before any delete.
const TAG_AGE: Duration = Duration::from_secs(1200);

#[derive(Default)]
pub struct Inventory {
    pub classics: Vec<wire::Classic>,
    pub balancers: Vec<Tagged<wire::Balancer>>,
    pub target_groups: Vec<Tagged<wire::TargetGroup>>,
    pub security_groups: Vec<wire::SecurityGroup>,
}

pub struct Tagged<T> {
    pub item: T,
    pub tags: Arc<Tags>,
}

impl Inventory {
    /// A target group can still list a load balancer that is gone.
    pub fn balancers_of<'a>(&'a self, group: &'a wire::TargetGroup) -> impl Iterator<Item = ResourceId> + 'a {
        let exists =
            |arn: &&String| self.balancers.iter().any(|balancer| balancer.item.load_balancer_arn == **arn);
        group.load_balancer_arns.iter().filter(exists).map(|arn| ResourceId::new(BALANCER, arn))
    }

    pub fn tags_of(&self, arn: &str) -> Option<&Tags> {
        let balancers = self.balancers.iter().map(|tagged| (&tagged.item.load_balancer_arn, &tagged.tags));
        let groups = self.target_groups.iter().map(|tagged| (&tagged.item.target_group_arn, &tagged.tags));
        balancers.chain(groups).find(|(id, _)| *id == arn).map(|(_, tags)| &**tags)
    }
}

pub async fn account(api: Api<'_>) -> Result<String, Unknown> {
    Ok(api.call::<Wrapped<wire::Caller>>(&Call::new(Service::Sts, "GetCallerIdentity")).await?.result.account)
}

pub async fn list(api: Api<'_>, place: Place<'_>, cache: &TagCache) -> Result<Inventory, Unknown> {
    // Another account's listings are empty, and succeed.
    let account = account(api).await?;
    if account != place.account {
        let expected = place.account;
        return Err(Unknown::new(format!("the credentials are for account {account}, not for {expected}")));
    }
    let in_vpc = |vpc: &Option<String>| vpc.as_deref().is_none_or(|vpc| vpc.is_empty() || vpc == place.vpc);
    let security_groups =
        Call::new(Service::Ec2, "DescribeSecurityGroups").with_filter("vpc-id", [place.vpc]);
    let (mut classics, mut balancers, mut target_groups, security_groups) = tokio::try_join!(
        api.list::<Wrapped<wire::ClassicPage>>(Call::new(Service::Classic, "DescribeLoadBalancers")),
        api.list::<Wrapped<wire::BalancerPage>>(Call::new(Service::Elb, "DescribeLoadBalancers")),
        api.list::<Wrapped<wire::TargetGroupPage>>(Call::new(Service::Elb, "DescribeTargetGroups")),
        api.list::<wire::SecurityGroupPage>(security_groups),
    )?;
    classics.retain(|classic| in_vpc(&classic.vpc_id));
    balancers.retain(|balancer| in_vpc(&balancer.vpc_id));
    target_groups.retain(|group| in_vpc(&group.vpc_id));

    let arns = balancers.iter().map(|balancer| &balancer.load_balancer_arn);
    let arns: Vec<_> =
        arns.chain(target_groups.iter().map(|group| &group.target_group_arn)).cloned().collect();
    let tags = cache.get(api, &arns, clock::now().minus(TAG_AGE)).await?;
    let tags_of = |arn: &String| tags.get(arn).cloned().unwrap_or_default();
    Ok(Inventory {
        classics,
        balancers: balancers
            .into_iter()
            .map(|item| Tagged { tags: tags_of(&item.load_balancer_arn), item })
            .collect(),
        target_groups: (target_groups.into_iter())
            .map(|item| Tagged { tags: tags_of(&item.target_group_arn), item })
            .collect(),
        security_groups,
    })
}

/// Tags by ARN. They take a call for every twenty resources, where a listing takes one for four hundred.
#[derive(Default)]
pub struct TagCache(Mutex<HashMap<String, (Timestamp, Arc<Tags>)>>);

impl TagCache {
    async fn get(
        &self,
        api: Api<'_>,
        arns: &[String],
        since: Timestamp,
    ) -> Result<HashMap<String, Arc<Tags>>, Unknown> {
        let missing: Vec<_> = {
            let mut cache = self.0.lock();
            // Some controllers tag just after they create, so a new resource's lack of tags is not kept for long.
            let brief = clock::now().minus(Duration::from_secs(10));
            cache.retain(|_, (read_at, tags)| *read_at >= if tags.0.is_empty() { brief } else { since });
            arns.iter().filter(|arn| !cache.contains_key(*arn)).collect()
        };
        for batch in missing.chunks(TAG_BATCH) {
            let mut batches = vec![batch];
            while let Some(batch) = batches.pop() {
                let read_at = clock::now();
                match read_tags(api, Service::Elb, batch).await? {
                    Some(found) => {
                        self.0
                            .lock()
                            .extend(found.into_iter().map(|(arn, tags)| (arn, (read_at, Arc::new(tags)))));
                    }
                    // One that went since the listing fails its whole batch.
                    None if batch.len() > 1 => {
                        batches.extend(<[_; 2]>::from(batch.split_at(batch.len() / 2)))
                    }
                    None => self.check_gone(api, batch).await?,
                }
            }
        }
        let cache = self.0.lock();
        Ok(arns.iter().filter_map(|arn| Some((arn.clone(), cache.get(arn)?.1.clone()))).collect())
    }

    /// A resource can be so new that it is listed before its tags are. It must not pass for nobody's.
    async fn check_gone(&self, api: Api<'_>, arns: &[&String]) -> Result<(), Unknown> {
        for arn in arns {
            let call = if arn.contains(":targetgroup/") {
                Call::new(Service::Elb, "DescribeTargetGroups").with_list("TargetGroupArns.member", [arn])
            } else {
                Call::new(Service::Elb, "DescribeLoadBalancers").with_list("LoadBalancerArns.member", [arn])
            };
            if api.call_unless_missing::<serde::de::IgnoredAny>(&call).await?.is_some() {
                return Err(Unknown::new(format!("{arn} is listed, but its tags cannot be read yet")));
            }
        }
        Ok(())
    }
}

/// `None` means that at least one of them does not exist.
pub async fn read_tags<S: AsRef<str>>(
    api: Api<'_>,
    service: Service,
    resources: &[S],
) -> Result<Option<HashMap<String, Tags>>, Unknown> {
    let key = if service == Service::Classic { "LoadBalancerNames.member" } else { "ResourceArns.member" };
    let call = Call::new(service, "DescribeTags").with_list(key, resources);
    let Some(answer) = api.call_unless_missing::<Wrapped<wire::TagDescriptions>>(&call).await? else {
        return Ok(None);
    };
    let mut found: HashMap<_, _> =
        resources.iter().map(|id| (id.as_ref().to_owned(), Tags::default())).collect();
    found.extend(answer.result.tag_descriptions.into_iter().map(|entry| (entry.resource, entry.tags)));
    Ok(Some(found))
}
