//! Finds the cluster's place in OpenStack, and proves that the credentials can read it.

use std::collections::BTreeSet;

use super::{
    OpenStack, Place, api::OCTAVIA, backends::Machines, cloud::cluster_names, inventory, session::Token,
};
use crate::domain::{Scope, Unknown};

pub async fn run(openstack: &OpenStack, recorded: Option<&Scope>) -> Result<Scope, Unknown> {
    let OpenStack { flags, environment, session, .. } = openstack;
    let recorded = |key| recorded.and_then(|scope| scope.get(key));
    // Many clusters in one project have the default name, so it is never assumed.
    let cluster = (environment.cluster_name.as_deref().or(recorded("cluster"))).ok_or_else(|| {
        Unknown::new("set --cluster-name to that of the cloud controller manager, by default kubernetes")
    })?;
    let (token, nodes) = (session.token().await?, environment.some_nodes().await?);
    let of_nodes = nodes
        .iter()
        .find_map(|node| node.region.as_deref())
        .filter(|it| token.regions(OCTAVIA.0).contains(it));
    let region = match token.region.as_deref().or(of_nodes).or(recorded("region")) {
        Some(region) => region,
        None => only_region(&token)?,
    };
    let place =
        Place { project: flags.openstack_project_id.as_deref().unwrap_or(&token.project), region, cluster };
    let inventory = inventory::list(openstack.api(place)).await?;

    // Another project or region lists without an error, and looks clean.
    let machines = Machines { inventory: &inventory, nodes: &nodes };
    let is_recorded = [recorded("project"), recorded("region")] == [place.project, region].map(Some);
    let names = cluster_names(&inventory);
    let doubt = match () {
        () if inventory.ports.iter().any(|port| machines.is_nodes(port)) => return Ok(place.scope()),
        () if !nodes.is_empty() => "none of the Nodes has a port there".to_owned(),
        () if is_recorded || flags.openstack_project_id.is_some() || names.contains(cluster) => {
            return Ok(place.scope());
        }
        () => format!(
            "nothing there names the cluster {cluster}{}; if the project is right, give it as --openstack-project-id",
            among(&names)
        ),
    };
    Err(Unknown::new(format!(
        "the credentials are for project {}, region {region}, and {doubt}",
        place.project
    )))
}

fn among(names: &BTreeSet<String>) -> String {
    if names.is_empty() {
        String::new()
    } else {
        format!(", only {}", Vec::from_iter(names.iter().cloned()).join(", "))
    }
}

pub fn only_region(token: &Token) -> Result<&str, Unknown> {
    match Vec::from_iter(token.regions(OCTAVIA.0))[..] {
        [only] => Ok(only),
        [] => Err(Unknown::new("the catalog has no load-balancer endpoint; cloudhold needs Octavia")),
        ref all => Err(Unknown::new(format!("set OS_REGION_NAME to one of {}", all.join(", ")))),
    }
}
