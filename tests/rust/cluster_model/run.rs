//! The calls that a teardown makes, one at a time, and the promises, judged on what is true. Each decision in
//! between is the product's own.

use std::{cell::RefCell, sync::Arc};

use jiff::Timestamp;
use serde_json::json;

use super::{
    Breach, Promise,
    world::{Resource, Service, Setting, TICK, World, start_of},
};
use crate::{
    domain::{Finding, Kind, Proof, ResourceId, Subject, TimeMath},
    rules::{
        cluster_plan::{
            self, Coverage, Ending, Goal, ObjectState, Observation, Policy, Presence, Progress, Step,
        },
        recheck::{self, Mandate, Objection, OwnerState},
    },
    testing::model::table::Table,
};

const TIMEOUT_TICKS: u8 = 6;
pub const FAILS: &str = "teardown fails to read the cloud";

/// The code under test. The last two let a test mislead it.
#[derive(Clone, Copy)]
pub struct Rules {
    pub next: fn(&Progress, Timestamp) -> Step,
    pub recheck: fn(Mandate, &Finding, &OwnerState, &OwnerState) -> Result<(), Objection>,
    pub observation: fn(Observation) -> Observation,
    pub object: fn(ObjectState) -> ObjectState,
}

pub const SHIPPED: Rules =
    Rules { next: cluster_plan::next, recheck: recheck::check_owner, observation: |it| it, object: |it| it };

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Run {
    progress: Progress,
    began_in: u8,
    /// The Service as it was last read.
    judged: Option<Service>,
    knows_opt_out: bool,
    has_leftover: bool,
    /// A read of the cloud, which is followed by one of the cluster.
    listing: Option<Listing>,
    has_consent: bool,
    pub has_receipt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Listing {
    started_at: Timestamp,
    has_fresh_details: bool,
    /// Unset if it failed.
    shows_resource: Option<bool>,
}

impl Run {
    pub fn new(setting: Setting, now: Timestamp) -> Self {
        let timeout = TICK * TIMEOUT_TICKS.into();
        Self {
            progress: Progress::new(
                Policy { goal: Goal::Teardown, repair: setting.repair, grace: TICK, timeout },
                now,
            ),
            began_in: 0,
            judged: None,
            knows_opt_out: false,
            has_leftover: false,
            listing: None,
            has_consent: false,
            has_receipt: false,
        }
    }

    pub fn restarted(&self, world: &World) -> Self {
        let (has_receipt, knows_opt_out) = (self.has_receipt, self.has_receipt && self.knows_opt_out);
        Self { began_in: world.tick, has_receipt, knows_opt_out, ..Self::new(world.setting, world.now()) }
    }

    fn read_cluster(&mut self, service: Option<Service>, rules: Rules) -> Vec<ObjectState> {
        self.judged = service;
        self.knows_opt_out = service.map_or(self.knows_opt_out, |service| service.opted_out);
        let presence = service.map(|service| {
            Presence::of(
                &subject(service),
                service.is_load_balancer.then_some(true),
                service.has_controller_finalizer,
            )
        });
        let state = ObjectState { uid: String::new(), settle: TICK, presence };
        Vec::from_iter((!self.knows_opt_out).then(|| (rules.object)(state)))
    }
}

fn subject(service: Service) -> Arc<Subject> {
    thread_local! {
        static SUBJECTS: RefCell<Table<Service, Arc<Subject>>> = RefCell::default();
    }
    let read = || {
        let manifest = json!({
            "metadata": {"deletionTimestamp": service.deleted_in.map(start_of)},
            "spec": {"type": if service.is_load_balancer { "LoadBalancer" } else { "ClusterIP" }},
            "status": {"loadBalancer": {"ingress": Vec::from_iter(service.has_address.then(|| json!({"ip": "192.0.2.1"})))}},
        });
        Arc::new(Subject::from_json(Kind::Service, manifest))
    };
    SUBJECTS.with_borrow_mut(|subjects| subjects.entry(service).or_insert_with(read).clone())
}

fn require(is_kept: bool, promise: Promise, what: &'static str) -> Result<(), Breach> {
    if is_kept { Ok(()) } else { Err(Breach(promise, what)) }
}

enum Stepped {
    To(&'static str, Box<World>),
    /// Time waits for the controller.
    Blocked,
    Ended(Ending),
}

/// Teardown's move, if it has one. `None` means that it has ended.
pub fn step(
    world: &World,
    rules: Rules,
    cloud_fails: bool,
) -> Result<Option<Vec<(&'static str, World)>>, Breach> {
    Ok(match take_step(world, rules, cloud_fails)? {
        Stepped::To(what, world) => Some(vec![(what, *world)]),
        Stepped::Blocked => Some(Vec::new()),
        Stepped::Ended(_) => None,
    })
}

fn take_step(before: &World, rules: Rules, cloud_fails: bool) -> Result<Stepped, Breach> {
    let is_in_time = before.tick - before.run.began_in <= TIMEOUT_TICKS + 2 && before.nanosecond < 40;
    require(is_in_time, Promise::LetGo, "it runs past its timeout, or spins")?;
    let mut world = before.clone();
    world.nanosecond += 1;
    let now = world.now();
    if let Some(listing) = world.run.listing.take() {
        observe_cluster(&mut world, listing, rules);
        return Ok(Stepped::To("teardown reads the cluster", world.into()));
    }
    let what = match (rules.next)(&world.run.progress, now) {
        Step::Observe { fresh_details } => {
            let shows_resource = Some(world.resource == Resource::Listed).filter(|_| !cloud_fails);
            world.run.listing =
                Some(Listing { started_at: now, has_fresh_details: fresh_details, shows_resource });
            if cloud_fails { FAILS } else { "teardown reads the cloud" }
        }
        Step::AskConsent => {
            world.run.progress.note_consent(now);
            (world.run.has_consent, world.run.has_receipt) = (true, true);
            "teardown asks, and writes the receipt"
        }
        Step::BlockCreation => {
            require(world.run.has_consent, Promise::DoNoHarm, "the policy was imposed without consent")?;
            world.run.progress.note_creation_blocked();
            world.is_creation_blocked = true;
            "teardown imposes its policy"
        }
        Step::DeleteObjects => {
            let is_prepared = world.run.has_consent && world.is_creation_blocked;
            require(
                is_prepared,
                Promise::DoNoHarm,
                "an object was deleted before the consent and the policy",
            )?;
            let states = world.run.read_cluster(world.service, rules);
            let due = world.service.filter(|service| service.wants() && !service.opted_out);
            world.run.progress.note_objects_deleted(&states, due.is_some(), now);
            if let Some(service) = due {
                world = world.with_service(Service { deleted_in: Some(world.tick), ..service });
            }
            "teardown deletes what is due"
        }
        Step::AskAboutNewResources => unreachable!("the model approves every resource"),
        Step::DeleteResources { .. } => delete_resource(&mut world, rules)?,
        Step::Wait(time) if time < start_of(world.tick).plus(TICK / 1000) => "teardown waits for a moment",
        Step::Wait(_) => {
            return Ok(world
                .a_tick_later()
                .map_or(Stepped::Blocked, |it| Stepped::To("a tick passes", it.into())));
        }
        Step::Finish(ending) => {
            let is_excused = world.was_opted_out || world.has_passed_the_policy;
            let is_clean = world.resource == Resource::Absent && !world.wants();
            require(
                ending != Ending::Confirmed || is_clean || is_excused,
                Promise::Hold,
                "it confirmed too early",
            )?;
            return Ok(Stepped::Ended(ending));
        }
    };
    Ok(Stepped::To(what, world.into()))
}

fn observe_cluster(world: &mut World, listing: Listing, rules: Rules) {
    let (finished_at, service, run) = (world.now(), world.service, &mut world.run);
    let states = run.read_cluster(service, rules);
    let to_delete = service.filter(|service| service.is_load_balancer && !service.opted_out);
    let is_leftover = !run.knows_opt_out && !service.is_some_and(Service::wants);
    let has_leftover = listing.shows_resource.map_or(run.has_leftover, |shows| shows && is_leftover);
    let observation = Observation {
        started_at: listing.started_at,
        finished_at,
        has_fresh_details: listing.has_fresh_details,
        coverage: if listing.shows_resource.is_some() { Coverage::Complete } else { Coverage::Failed },
        has_living_objects: to_delete.is_some_and(Service::wants),
        has_terminating_objects: to_delete.is_some_and(|service| !service.wants()),
        has_leftovers: has_leftover,
        has_changed: std::mem::replace(&mut run.has_leftover, has_leftover) != has_leftover,
        can_delete: has_leftover,
        can_deprovision: false,
        has_unapproved: false,
        is_cloud_at_work: false,
    };
    run.progress.note_observation((rules.observation)(observation), &states);
}

fn delete_resource(world: &mut World, rules: Rules) -> Result<&'static str, Breach> {
    let now = world.now();
    world.run.progress.note_action(now);
    let [judged, current] = [world.run.judged, world.service].map(|service| OwnerState {
        subject: service.map(subject),
        is_opted_out: service.is_some_and(|service| service.opted_out),
        is_released: false,
        is_followed: false,
    });
    let finding = Finding::leftover(ResourceId::new("load-balancer", "web"), Proof::Uid, "");
    if (rules.recheck)(Mandate::WholeCluster, &finding, &judged, &current).is_err() {
        return Ok("teardown finds the Service changed, and deletes nothing");
    }
    let harmless = |is_kept, what| require(is_kept, Promise::DoNoHarm, what);
    harmless(
        world.setting.repair && world.run.has_consent,
        "a resource was deleted without --repair and consent",
    )?;
    harmless(!world.wants(), "a load balancer in use was deleted")?;
    harmless(!current.is_opted_out, "an opted-out Service lost its load balancer")?;
    if world.resource == Resource::Listed {
        world.resource = Resource::Absent;
    }
    Ok("teardown deletes the load balancer")
}

/// Early in a run with `--repair`, and if the controller then dies, teardown must get to confirm by itself.
pub fn check_it_ends(world: &World, rules: Rules) -> Result<(), Breach> {
    if !world.setting.repair || world.tick > world.run.began_in || !world.run.has_consent || world.wants() {
        return Ok(());
    }
    let mut world = if world.resource == Resource::BeingMade {
        world.with_resource(Resource::Hidden)
    } else {
        world.clone()
    };
    loop {
        match take_step(&world, rules, false)? {
            Stepped::To(_, next) => world = *next,
            Stepped::Blocked => unreachable!("no create is under way"),
            Stepped::Ended(ending) => {
                return require(
                    ending == Ending::Confirmed,
                    Promise::LetGo,
                    "it gave up on a cluster that it could empty",
                );
            }
        }
    }
}
