//! Teardowns and sweeps from start to end.

use tokio::time::{Instant, sleep, timeout};

use super::*;
use crate::{
    domain::{Footprint, TimeMath},
    engine::orphans::Orphans,
    rules::cluster_plan::Ending,
    testing::cloud::SETTLE,
};

fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Two Services, each with a resource that another uses.
fn chains() -> World {
    let world = World::new();
    for name in ["a", "b"] {
        world.add_service(name, 1);
        world.add_resource(
            &format!("{name}-2"),
            Resource { used_by: Some(format!("{name}-1")), ..made_for(name) },
        );
    }
    world
}

#[tokio::test(start_paused = true)]
async fn the_controller_gets_its_turn_and_then_teardown_deletes_in_order_and_settles() {
    let (world, began) = (chains(), Instant::now());
    assert_eq!(world.teardown(REPAIR).await.ending, Ending::Confirmed);
    let deletes = world.cloud.state().deletes.clone();
    assert_eq!(Vec::from_iter(deletes.iter().map(|(id, _)| &id[1..])), ["-1", "-1", "-2", "-2"]);
    assert!(deletes[0].1 >= began + seconds(15));
    assert!((SETTLE..SETTLE + seconds(15)).contains(&deletes[3].1.elapsed()));
    assert_eq!(world.receipt.read().unwrap().count(Outcome::Deleted), 4);
}

#[tokio::test(start_paused = true)]
async fn without_repair_it_deletes_only_objects_and_gives_up_after_the_grace() {
    let (world, began) = (chains(), Instant::now());
    let summary = world.teardown(READ_ONLY).await;
    assert_eq!((summary.ending, summary.unknown, world.left().len()), (Ending::GaveUp, None, 4));
    assert!(world.is_terminating("shop/a") && (GRACE..GRACE + seconds(15)).contains(&began.elapsed()));
}

#[tokio::test(start_paused = true)]
async fn nothing_changes_without_consent_or_without_a_plan() {
    let world = chains();
    assert!(world.teardown_by(&Person::agreeing(0), REPAIR).await.is_err());
    world.cloud.state().fails_reads = true;
    let (person, began) = (Person::agreeing(1), Instant::now());
    let summary = world.teardown_by(&person, REPAIR).await.unwrap();
    assert_eq!((summary.ending, summary.unknown.unwrap().cause.as_str()), (Ending::NoPlan, "throttled"));
    assert!(person.questions.borrow().is_empty() && began.elapsed() >= seconds(60));
    assert!(world.api.take_requests().iter().all(|request| request.starts_with("GET ")));
    assert_eq!((world.receipt.read(), world.left().len()), (None, 4));
}

#[tokio::test(start_paused = true)]
async fn a_resource_that_was_not_in_the_plan_needs_another_yes() {
    for (answers, left) in [(1, 3), (2, 0)] {
        let (world, person) = (chains(), Person::agreeing(answers));
        world.at_first_delete(|world| world.add_resource("late", made_for("a")));
        assert_eq!(world.teardown_by(&person, REPAIR).await.is_ok(), left == 0);
        assert_eq!((&*person.questions.take(), world.left().len()), (&["teardown", "also"][..], left));
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_interrupted_at_any_moment_is_finished_by_the_next() {
    let mut interruptions = 0;
    // Finer than a cloud call while it works, and coarser while it only waits.
    let moments = (0..2_000).step_by(50).chain((2_000..30_000).step_by(250)).chain([60_000]);
    for moment in moments.map(Duration::from_millis) {
        let world = chains();
        let receipt = world.receipt.clone();
        world.cloud.state().after_delete =
            Some(Box::new(move |id| assert_eq!(receipt.outcome(id), Some(Outcome::Deleting))));
        assert!(timeout(moment, world.teardown(REPAIR)).await.is_err());
        interruptions += usize::from((1..4).contains(&world.left().len()));
        // The objects go too, so that only the receipt tells of their resources.
        for path in ["shop/a", "shop/b"].into_iter().filter(|path| world.is_terminating(path)) {
            world.api.patch("services", path, json!({"metadata": {"finalizers": null}}));
        }
        assert_eq!(world.teardown(REPAIR).await.ending, Ending::Confirmed, "{moment:?}");
        assert_eq!((world.left().len(), world.receipt.read().unwrap().count(Outcome::Deleted)), (0, 4));
    }
    assert!(interruptions > 2, "no run was interrupted between its deletes");
}

#[tokio::test(start_paused = true)]
async fn a_listing_that_fails_after_the_deletes_is_never_success() {
    let world = World::new();
    world.add_service("web", 1);
    let fail_while_it_settles = async {
        while !world.left().is_empty() {
            sleep(seconds(1)).await;
        }
        sleep(SETTLE / 2).await;
        world.cloud.state().fails_reads = true;
    };
    let (summary, ()) = tokio::join!(world.teardown(REPAIR), fail_while_it_settles);
    assert_eq!((summary.ending, summary.unknown.unwrap().cause.as_str()), (Ending::GaveUp, "throttled"));
}

#[tokio::test(start_paused = true)]
async fn a_timeout_before_the_absence_has_settled_is_not_success() {
    let world = World::new();
    world.add_service("web", 1);
    let summary = world.teardown(Options { timeout: seconds(40), ..REPAIR }).await;
    assert_eq!((summary.ending, world.left().len()), (Ending::Unsettled, 0));
    assert!(summary.unknown.unwrap().cause.contains("before the absence had settled"));
}

#[tokio::test(start_paused = true)]
async fn a_load_balancer_that_was_still_being_made_is_waited_for() {
    // A controller with a finalizer may take the grace to finish. One without must be done at once.
    for (finalizers, appears_after) in
        [(json!([CONTROLLER_FINALIZER]), GRACE), (json!(null), SETTLE - seconds(5))]
    {
        let world = World::new();
        world.add_service("web", 0);
        world.api.patch(
            "services",
            "shop/web",
            json!({"metadata": {"finalizers": finalizers}, "status": null}),
        );
        world.add_resource(
            "late",
            Resource { hidden_until: Some(Instant::now() + appears_after), ..made_for("web") },
        );
        let summary = world.teardown_by(&Person::agreeing(2), REPAIR).await.unwrap();
        assert_eq!((summary.ending, world.left().len()), (Ending::Confirmed, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn no_minute_has_more_deletes_than_the_limit() {
    let world = World { deletes_per_minute: 3, ..World::new() };
    world.add_service("web", 8);
    assert_eq!(world.teardown(REPAIR).await.ending, Ending::Confirmed);
    let deletes = world.cloud.state().deletes.clone();
    assert_eq!(deletes.len(), 8);
    assert!(deletes.windows(4).all(|four| four[3].1 - four[0].1 >= seconds(60)));
}

#[tokio::test(start_paused = true)]
async fn deletes_that_keep_failing_do_not_use_up_the_limit_ahead_of_the_rest() {
    let hours = seconds(7200);
    let with_two_locked = || {
        let world = World { deletes_per_minute: 1, ..World::new() };
        let vanished = Footprint::for_object(&reference(Kind::Service, "web"), CLUSTER_UID, record());
        world.api.put("footprints", json!(vanished));
        for (id, is_locked) in [("a", true), ("b", true), ("c", false)] {
            world.add_resource(id, Resource { is_locked, ..made_for("web") });
        }
        world
    };
    let world = with_two_locked();
    world.teardown(Options { timeout: hours, ..REPAIR }).await;
    assert_eq!(world.left(), ["a", "b"]);

    let world = with_two_locked();
    let cluster = &world.api.cluster();
    let engine = &world.engine(Some(cluster));
    let view = &View::new(CLUSTER_UID, engine.clock);
    let mut orphans = Orphans::find(engine, cluster, view, None).await.unwrap();
    orphans.delete(orphans.planned(), engine.clock.now().plus(hours), |_| ()).await.unwrap();
    assert_eq!(world.left(), ["a", "b"]);
}

#[tokio::test(start_paused = true)]
async fn one_process_tears_down_two_clusters_side_by_side() {
    let (one, other, began) = (chains(), chains(), Instant::now());
    let (repaired, untouched) = tokio::join!(one.teardown(REPAIR), other.teardown(READ_ONLY));
    assert_eq!((repaired.ending, one.left().len()), (Ending::Confirmed, 0));
    assert_eq!((untouched.ending, other.left().len()), (Ending::GaveUp, 4));
    assert!(began.elapsed() < GRACE + SETTLE);
}

/// The receipt is that of a teardown that could not finish.
async fn dead_cluster() -> World {
    let world = chains();
    world.teardown(READ_ONLY).await;
    world
}

#[tokio::test(start_paused = true)]
async fn a_sweep_changes_nothing_without_repair_and_settles_with_it() {
    let world = dead_cluster().await;
    let (before, began) = (world.receipt.read(), Instant::now());
    assert_eq!(world.sweep(READ_ONLY).await.unwrap().ending, Ending::GaveUp);
    assert!(world.receipt.read() == before && world.left().len() == 4 && began.elapsed() < seconds(5));

    assert_eq!(world.sweep(REPAIR).await.unwrap().ending, Ending::Confirmed);
    assert!(world.cloud.state().deletes[3].1.elapsed() >= SETTLE);
    assert_eq!(world.receipt.read().unwrap().count(Outcome::Deleted), 4);
}

#[tokio::test(start_paused = true)]
async fn a_sweep_may_settle_for_as_long_again_as_its_timeout() {
    for (timeout, ending) in [(SETTLE, Ending::Confirmed), (SETTLE / 2, Ending::Unsettled)] {
        let summary = dead_cluster().await.sweep(Options { timeout, ..REPAIR }).await.unwrap();
        assert_eq!(summary.ending, ending);
    }
}

#[tokio::test(start_paused = true)]
async fn a_sweep_stops_when_a_new_cluster_takes_the_name() {
    let world = dead_cluster().await;
    world.at_first_delete(|world| world.cloud.state().has_machine = true);
    assert!(world.sweep(REPAIR).await.unwrap().sign_of_life.is_some());
    assert_eq!(world.left(), ["a-2", "b-2"]);
}

#[tokio::test(start_paused = true)]
async fn a_sweep_that_cannot_read_the_cloud_confirms_nothing() {
    let world = dead_cluster().await;
    world.cloud.state().fails_reads = true;
    let summary = world.sweep(REPAIR).await.unwrap();
    assert_eq!((summary.ending, summary.is_receipt_saved, world.left().len()), (Ending::NoPlan, false, 4));
}

#[tokio::test(start_paused = true)]
async fn what_an_object_that_nobody_saw_left_just_before_the_run_is_waited_for() {
    let hide = |world: &World| {
        let hidden_until = Some(Instant::now() + SETTLE - seconds(5));
        world.add_resource("late", Resource { hidden_until, ..Resource::default() });
    };
    let world = World::new();
    hide(&world);
    assert_eq!(world.teardown(READ_ONLY).await.ending, Ending::GaveUp);
    hide(&world);
    assert_eq!(world.sweep(READ_ONLY).await.unwrap().ending, Ending::GaveUp);
}

#[tokio::test(start_paused = true)]
async fn slow_deletes_do_not_outlast_the_timeout() {
    let (world, began) = (World { deletes_per_minute: 1000, ..World::new() }, Instant::now());
    world.add_service("web", 400);
    let summary = world.teardown(Options { timeout: seconds(40), ..REPAIR }).await;
    assert_eq!(summary.ending, Ending::GaveUp);
    assert!(began.elapsed() < seconds(75) && world.left().len() > 200);
}
