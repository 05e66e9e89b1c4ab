//! Sorts a project's listings by cluster.

use std::collections::BTreeMap;

use super::{
    OpenStack, Place,
    api::{Api, OCTAVIA},
    backends::{self, Machines},
    cloud::mentions,
    find::{BALANCER, FLOATING_IP, LISTENER},
    inventory::{self, Inventory, Item},
    life, names, preflight,
};
use crate::domain::{
    ResourceId, Sign, Unknown, parse,
    survey::{Regions, Survey, SurveyedCluster, SurveyedResource},
};

pub async fn regions(openstack: &OpenStack, regions: &Regions) -> Result<Vec<String>, Unknown> {
    let token = openstack.session.token().await?;
    Ok(match (regions, &token.region) {
        (Regions::Named(named), _) => named.clone(),
        (Regions::All, _) if !token.regions(OCTAVIA.0).is_empty() => {
            token.regions(OCTAVIA.0).into_iter().map(str::to_owned).collect()
        }
        (_, Some(region)) => vec![region.clone()],
        (_, None) => vec![preflight::only_region(&token)?.to_owned()],
    })
}

pub async fn run(openstack: &OpenStack, region: &str) -> Result<Survey, Unknown> {
    let token = openstack.session.token().await?;
    let place = Place {
        project: openstack.flags.openstack_project_id.as_deref().unwrap_or(&token.project),
        region,
        cluster: "",
    };
    let api = openstack.api(place);
    let (inventory, mut survey) = (inventory::list(api).await?, Survey::default());
    let registered = life::registered(api).await;
    let mut by_cluster = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (kind, item, mention) in mentions(&inventory) {
        by_cluster.entry(mention.cluster).or_default().insert(&item.id, (kind, item));
    }
    for (name, items) in by_cluster {
        let mut cluster = SurveyedCluster {
            name: name.map(str::to_owned),
            region: Some(region.to_owned()),
            place: Some(place.project.to_owned()),
            resources: items.values().map(|(kind, item)| surveyed(kind, item)).collect(),
            ..SurveyedCluster::default()
        };
        if let Some(name) = name {
            cluster.signs = life::signs(&inventory, name, &[], &registered);
            if cluster.signs.machines == Sign::Absent {
                cluster.signs.machines =
                    Sign::of_read(backend(api, &inventory, &Vec::from_iter(items.into_values())).await);
            }
            // The names come from the cloud, and go into a command.
            if [name, region, place.project].iter().all(|it| parse::word(it).is_ok()) {
                cluster.scope = Some(Place { cluster: name, ..place }.scope());
                let flags = format!("--cluster-name {name} --openstack-project-id {}", place.project);
                cluster.sweep_commands = vec![format!("OS_REGION_NAME={region} cloudhold sweep {flags}")];
            }
        }
        survey.clusters.push(cluster);
    }
    Ok(survey)
}

fn surveyed(kind: &str, item: &Item) -> SurveyedResource {
    // Octavia leaves the time zone out.
    let created = format!("{}Z", item.created_at.trim_end_matches('Z'));
    SurveyedResource::new(ResourceId::new(kind, &item.id), None)
        .created(Some(&created))
        .ignored_if(item.is_opted_out())
        .kept_if(kind == FLOATING_IP, "only a receipt shows whether its object asked to keep it")
        .kept_if(kind == BALANCER && names::in_name(&item.name).is_none(), "the user made it")
}

/// A port need not name its cluster, so the pools are read too, until one has a machine.
async fn backend(
    api: Api<'_>,
    inventory: &Inventory,
    items: &[(&str, &Item)],
) -> Result<Option<String>, Unknown> {
    let machines = Machines { inventory, nodes: &[] };
    for pool in &inventory.pools {
        let is_own = items.iter().any(|(kind, item)| match *kind {
            BALANCER => pool.is_in(&item.id) && names::in_name(&item.name).is_some(),
            LISTENER => pool.listeners.iter().any(|it| it.id == item.id),
            _ => false,
        });
        if is_own
            && let Some(member) = backends::members(api, pool).await?.iter().find(|it| machines.exists(it))
        {
            return Ok(Some(format!("its load balancer sends traffic to {}", member.address)));
        }
    }
    Ok(None)
}
