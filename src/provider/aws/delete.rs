//! The calls that change the cloud.

use serde::{Deserialize, de::IgnoredAny};

use super::{
    api::{Api, Call, Service},
    find::{BALANCER, CLASSIC, SECURITY_GROUP, TARGET_GROUP},
    rules::Handle,
};
use crate::provider::{Finding, Unknown};

pub async fn delete(api: Api<'_>, finding: &Finding) -> Result<(), Unknown> {
    let id = &finding.resource.id;
    let call = match &*finding.resource.kind {
        CLASSIC => Call::new(Service::Classic, "DeleteLoadBalancer").with("LoadBalancerName", id),
        BALANCER => Call::new(Service::Elb, "DeleteLoadBalancer").with("LoadBalancerArn", id),
        TARGET_GROUP => Call::new(Service::Elb, "DeleteTargetGroup").with("TargetGroupArn", id),
        SECURITY_GROUP => Call::new(Service::Ec2, "DeleteSecurityGroup").with("GroupId", id),
        _ => revoke(Handle::deserialize(&finding.handle).map_err(|error| Unknown::because(id, &error))?),
    };
    api.call_unless_missing::<IgnoredAny>(&call).await.map(drop)
}

/// One rule to a call: if any rule in a call is missing, AWS revokes none of them.
fn revoke(Handle { group, protocol, ports, source }: Handle) -> Call {
    let source_key = match &source {
        group if group.starts_with("sg-") => "Groups.1.GroupId",
        range if range.contains(':') => "Ipv6Ranges.1.CidrIpv6",
        _ => "IpRanges.1.CidrIp",
    };
    let call = Call::new(Service::Ec2, "RevokeSecurityGroupIngress")
        .with("GroupId", group)
        .with("IpPermissions.1.IpProtocol", protocol)
        .with(format!("IpPermissions.1.{source_key}"), source);
    ports.into_iter().fold(call, |call, (from, to)| {
        call.with("IpPermissions.1.FromPort", from).with("IpPermissions.1.ToPort", to)
    })
}
