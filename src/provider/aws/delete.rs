//! The calls that change the cloud.

use serde::{Deserialize, de::IgnoredAny};

use super::{
    api::{Api, Call, Service},
    assets::{INSTANCE, INTERFACE, VOLUME},
    find::{BALANCER, CLASSIC, SECURITY_GROUP, TARGET_GROUP},
    rules::Handle,
};
use crate::domain::{Finding, Unknown};

pub async fn delete(api: Api<'_>, finding: &Finding) -> Result<(), Unknown> {
    let id = &finding.resource.id;
    let call = match &*finding.resource.kind {
        CLASSIC => Call::new(Service::Classic, "DeleteLoadBalancer").with("LoadBalancerName", id),
        BALANCER => Call::new(Service::Elb, "DeleteLoadBalancer").with("LoadBalancerArn", id),
        TARGET_GROUP => Call::new(Service::Elb, "DeleteTargetGroup").with("TargetGroupArn", id),
        SECURITY_GROUP => Call::new(Service::Ec2, "DeleteSecurityGroup").with("GroupId", id),
        VOLUME => Call::new(Service::Ec2, "DeleteVolume").with("VolumeId", id),
        INTERFACE => Call::new(Service::Ec2, "DeleteNetworkInterface").with("NetworkInterfaceId", id),
        INSTANCE => Call::new(Service::Ec2, "TerminateInstances").with("InstanceId.1", id),
        _ => revoke(Handle::deserialize(&finding.handle).map_err(|error| Unknown::because(id, &error))?),
    };
    // "Not found" is reported too: if the next read still lists the resource, someone must know why.
    api.call::<IgnoredAny>(&call).await.map(drop)
}

/// One rule to a call: if any rule in a call is missing, AWS revokes none of them.
fn revoke(Handle { group, protocol, ports, source, description }: Handle) -> Call {
    let (list, key) = match &source {
        group if group.starts_with("sg-") => ("Groups", "GroupId"),
        range if range.contains(':') => ("Ipv6Ranges", "CidrIpv6"),
        _ => ("IpRanges", "CidrIp"),
    };
    let (from, to) = ports.unwrap_or_default();
    let fields = [
        ("IpProtocol".to_owned(), protocol),
        ("FromPort".to_owned(), from),
        ("ToPort".to_owned(), to),
        (format!("{list}.1.{key}"), source),
        (format!("{list}.1.Description"), description),
    ];
    let call = Call::new(Service::Ec2, "RevokeSecurityGroupIngress").with("GroupId", group);
    let fields = fields.into_iter().filter(|(_, value)| !value.is_empty());
    fields.fold(call, |call, (key, value)| call.with(format!("IpPermissions.1.{key}"), value))
}
