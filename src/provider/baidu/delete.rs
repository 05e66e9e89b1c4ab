//! Deletes a BLB, or releases an EIP.

use reqwest::Method;

use super::{
    api::{Api, Call, NOT_FOUND},
    find::ADDRESS,
};
use crate::provider::{Finding, Unknown};

pub async fn delete(api: &Api, region: &str, finding: &Finding) -> Result<(), Unknown> {
    let (id, detail) = (&*finding.resource.id, |key| finding.handle[key].as_str().unwrap_or_default());
    if finding.resource.kind == ADDRESS {
        if detail("status") != "available" {
            return Err(Unknown::new(format!(
                "{} is {:?}; waiting until it is available",
                finding.resource,
                detail("status")
            )));
        }
        return send(api, Method::DELETE, Call::new(region, &["v1", "eip", id])).await;
    }
    // The address may be the user's, and must not go down with the BLB.
    if !detail("publicIp").is_empty() {
        send(
            api,
            Method::PUT,
            Call::new(region, &["v1", "eip", detail("publicIp")]).with("unbind", Some("")),
        )
        .await?;
    }
    send(api, Method::DELETE, Call::new(region, &["v1", detail("product"), id])).await
}

async fn send(api: &Api, method: Method, call: Call<'_>) -> Result<(), Unknown> {
    match api.call(method, &call).await {
        Err(failure) if !failure.is_among(NOT_FOUND) => Err(failure.unknown),
        _ => Ok(()),
    }
}
