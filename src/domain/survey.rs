//! What the listings of a whole account show of the clusters that have left something in it.

use jiff::Timestamp;

use super::{Category, ResourceId, Scope, SignsOfLife, Unknown, names};

#[derive(Clone, Debug, PartialEq)]
pub enum Regions {
    Default,
    Named(Vec<String>),
    All,
}

#[derive(Default)]
pub struct Survey {
    pub clusters: Vec<SurveyedCluster>,
    /// Reads that failed, and that the rest can do without.
    pub unread: Vec<(Category, Unknown)>,
}

#[derive(Clone, Debug, Default)]
pub struct SurveyedCluster {
    /// Unset for the resources that no cluster can be named for.
    pub name: Option<String>,
    pub region: Option<String>,
    /// What tells it from a namesake in the region, such as its network.
    pub place: Option<String>,
    pub signs: SignsOfLife,
    /// The evidence that the cloud's registry once had it. Without that, the registry's silence proves nothing.
    pub was_managed: Option<String>,
    /// A living cluster whose controller may have been given this one's name, to take over its load balancers.
    pub possible_successor: Option<String>,
    pub resources: Vec<SurveyedResource>,
    /// Where a sweep finds the resources, if it can.
    pub scope: Option<Scope>,
    /// The commands that together sweep this scope, without `--repair`.
    pub sweep_commands: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct SurveyedResource {
    pub resource: ResourceId,
    /// Unset for a part of a load balancer.
    pub category: Option<Category>,
    pub created_at: Option<Timestamp>,
    pub size_gib: Option<u64>,
    /// No other resource is known to use it.
    pub is_idle: bool,
    /// Why it is no leak, though it has the cluster's name.
    pub kept_because: Option<String>,
}

impl Regions {
    pub fn named(&self) -> &[String] {
        if let Self::Named(named) = self { named } else { &[] }
    }

    /// For a cloud whose listings cover every region. A resource may have no region.
    pub fn include(&self, region: Option<&str>) -> bool {
        match (self, region) {
            (Self::Named(named), Some(region)) => named.iter().any(|it| it.eq_ignore_ascii_case(region)),
            _ => true,
        }
    }
}

impl SurveyedResource {
    pub fn new(resource: ResourceId, category: Option<Category>) -> Self {
        Self { resource, category, created_at: None, size_gib: None, is_idle: false, kept_because: None }
    }

    /// A time that cannot be read counts as unknown.
    pub fn created(self, time: Option<&str>) -> Self {
        Self { created_at: time.and_then(|time| time.parse().ok()), ..self }
    }

    pub fn kept_if(self, is_kept: bool, reason: &str) -> Self {
        Self { kept_because: self.kept_because.or(is_kept.then(|| reason.to_owned())), ..self }
    }

    pub fn ignored_if(self, has_ignore_tag: bool) -> Self {
        self.kept_if(has_ignore_tag, &format!("it is covered by the tag {}", names::CLOUD_IGNORE))
    }
}
