use super::*;
use crate::{
    provider::gcp::{delete, page::read_page},
    testing::{
        findings::{assert_printable, judge},
        fuzz,
    },
};

const PATH: &str = "projects/p/aggregated/everything";

/// One list stands for all of them, so that a mutation can hit a name and the links to it.
fn fuzz_listing_of(world: &World) {
    let items = Vec::from_iter(world.cloud.iter().map(|(_, body)| body));
    let scopes =
        json!({"global": {"everything": items}, "regions/r1": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}});
    let sample = json!({"kind": "compute#aggregatedList", "items": scopes, "nextPageToken": "more"});
    fuzz::run(&[sample.to_string()], |body| {
        let page = read_page(PATH, body);
        let Ok(page) = page.inspect_err(|unknown| assert_printable(&unknown.cause)) else { return false };
        let inventory = Inventory::new(page.items);
        [None, Some(&world.subject)].map(|subject| {
            let query = Query {
                object: &world.subject.reference,
                subject,
                record: &world.record,
                scope: &PLACE.scope(),
                neighbours: world,
                classes: &Classes::default(),
                not_before: Timestamp::MIN,
                inspect_since: None,
            };
            judge(Search::new(Project { place: PLACE, inventory: &inventory }, &query).unwrap().findings(&[]))
        })[1]
    });
}

#[test]
fn mutated_listings_for_a_target_pool() {
    fuzz_listing_of(&services::external(service("namespace/name", json!({}))));
}

#[test]
fn mutated_listings_for_a_backend_service() {
    fuzz_listing_of(&services::subsetting(service("namespace/name", json!({}))));
}

#[test]
fn mutated_listings_for_an_ingress() {
    fuzz_listing_of(&ingresses::v2_world(json!({}), "global").0);
}

#[test]
fn mutated_operations() {
    let error = json!({"code": "RESOURCE_IN_USE_BY_ANOTHER_RESOURCE", "message": "It is being used by 'x'"});
    let sample = json!({"status": "DONE", "httpErrorStatusCode": 400, "error": {"errors": [error]}});
    fuzz::run(&[sample.to_string()], |body| {
        let outcome = delete::outcome("x", &serde_json::from_slice(body).unwrap_or_default());
        outcome.inspect_err(|unknown| assert_printable(&unknown.cause)).is_err()
    });
}
