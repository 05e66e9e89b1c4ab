//! What a scan says of each cluster, and which of them it may hand to a sweep. Pure.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use serde::Serialize;
use wildmatch::WildMatch;

use super::life::{self, Life, Machines};
use crate::domain::{
    Category, TimeMath,
    survey::{SurveyedCluster, SurveyedResource},
    text,
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    Living,
    /// The cloud's registry once had it, and has it no longer.
    Dead,
    /// Every sign of life was looked for, but no registry can say that it is gone.
    NoSignOfLife,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub cluster: SurveyedCluster,
    pub state: State,
    pub evidence: String,
}

/// Which clusters `--repair` takes.
pub struct Selection {
    pub older_than: Duration,
    pub pattern: Option<WildMatch>,
    /// The categories that count, and are swept.
    pub also: BTreeSet<Category>,
}

/// A disk is in no network, and so comes in a row of its own. That joins its namesake if there is only one, and
/// neither can be alive.
pub fn judge_all(clusters: Vec<SurveyedCluster>) -> Vec<Row> {
    let is_loose = |row: &Row| row.cluster.place.is_none() && row.is_lifeless();
    let (loose, mut rows): (Vec<_>, Vec<_>) = clusters.into_iter().filter_map(judge).partition(is_loose);
    for row in loose {
        let is_namesake = |it: &&mut Row| {
            (&it.cluster.name, &it.cluster.region) == (&row.cluster.name, &row.cluster.region)
        };
        match &mut Vec::from_iter(rows.iter_mut().filter(is_namesake))[..] {
            [only] if only.is_lifeless() => only.cluster.resources.extend(row.cluster.resources),
            _ => rows.push(row),
        }
    }
    rows
}

/// `None` if it has left nothing. Of a living cluster, only load balancers are of interest.
fn judge(mut cluster: SurveyedCluster) -> Option<Row> {
    let (state, evidence) = state_of(&cluster);
    cluster.resources.retain(|it| state != State::Living || it.category.is_none());
    cluster.resources.sort_by(|left, right| left.resource.cmp(&right.resource));
    (!cluster.resources.is_empty()).then_some(Row { cluster, state, evidence })
}

fn state_of(cluster: &SurveyedCluster) -> (State, String) {
    if cluster.name.is_none() {
        return (
            State::Unknown,
            "nothing shows whose these are, so a living cluster may be using them".into(),
        );
    }
    // Karpenter's machines outlive a managed cluster. Elsewhere they may be all that shows of a living one.
    let machines =
        Machines { all: &cluster.signs.karpenter_machines, are_asked: cluster.was_managed.is_some() };
    match (life::judge(cluster.signs.clone().named(), machines, &[]), &cluster.was_managed) {
        (Life::Alive(sign) | Life::Serving(sign), _) => (State::Living, sign),
        (Life::Unknown(unknown), _) => (State::Unknown, unknown.cause),
        (Life::Dead(unread), _) if !unread.is_empty() => {
            (State::Unknown, format!("could not look for {}", unread.join("; ")))
        }
        (Life::Dead(_), Some(evidence)) => match &cluster.possible_successor {
            Some(other) => (
                State::NoSignOfLife,
                format!(
                    "{evidence}, but a controller of {other}, which lives in its network, may use its name"
                ),
            ),
            None => (State::Dead, evidence.clone()),
        },
        (Life::Dead(_), None) => (
            State::NoSignOfLife,
            "no machine here is marked as its own; a sweep also checks what it sends traffic to".into(),
        ),
    }
}

impl Row {
    pub fn is_lifeless(&self) -> bool {
        matches!(self.state, State::Dead | State::NoSignOfLife)
    }

    /// The resources that keep a scan from being clean, if the cluster is lifeless.
    pub fn counted<'a>(&'a self, also: &'a BTreeSet<Category>) -> impl Iterator<Item = &'a SurveyedResource> {
        let counts = |it: &&SurveyedResource| {
            it.kept_because.is_none() && it.category.is_none_or(|it| also.contains(&it))
        };
        self.cluster.resources.iter().filter(counts)
    }

    /// The age of the newest of those resources for which the cloud tells one.
    pub fn age(&self, now: Timestamp) -> Option<Duration> {
        self.cluster.resources.iter().filter_map(|it| it.created_at).max().map(|time| now.elapsed_since(time))
    }

    pub fn has(&self, category: Category) -> bool {
        self.cluster.resources.iter().any(|it| it.category == Some(category))
    }
}

impl Selection {
    /// Why the cluster is not to be swept.
    pub fn objection(&self, row: &Row, now: Timestamp) -> Option<String> {
        let fits =
            row.cluster.name.as_ref().zip(self.pattern.as_ref()).is_some_and(|(name, it)| it.matches(name));
        // A scan deletes no disk, and one may be from an earlier cluster of the same name.
        let is_dated =
            |it: &SurveyedResource| it.created_at.is_some() && it.category != Some(Category::Volumes);
        Some(match row.age(now).filter(|_| row.counted(&self.also).any(is_dated)) {
            _ if !row.is_lifeless() => "it may be alive".into(),
            _ if row.counted(&self.also).next().is_none() => "it has left nothing that counts".into(),
            _ if row.cluster.scope.is_none() => "a sweep cannot reach what it has left".into(),
            _ if row.state == State::NoSignOfLife && !fits => {
                "it is not proven dead, and its name does not fit --match".into()
            }
            _ if row.has(Category::Machines) && !self.also.contains(&Category::Machines) => {
                "its Karpenter machines must go first, which needs --also machines".into()
            }
            Some(age) if age < self.older_than => {
                format!("its newest resource is only {} old, which is less than --older-than", text::age(age))
            }
            None if !self.older_than.is_zero() => {
                "the cloud does not tell its age, so it needs --older-than 0s".into()
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{ResourceId, Scope, Sign, SignsOfLife, Unknown};

    const DAY: Duration = Duration::from_secs(86_400);
    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn cluster(was_managed: bool, ages: &[Option<Duration>]) -> SurveyedCluster {
        let resource = |age: &Option<Duration>| SurveyedResource {
            created_at: age.map(|age| NOW.minus(age)),
            ..SurveyedResource::new(ResourceId::new("thing", "1"), None)
        };
        SurveyedCluster {
            name: Some("ci-1".into()),
            signs: SignsOfLife::absent(),
            was_managed: was_managed.then(String::new),
            resources: ages.iter().map(resource).collect(),
            scope: Some(Scope::default()),
            ..SurveyedCluster::default()
        }
    }

    fn is_swept(cluster: SurveyedCluster, older_than: Duration, pattern: Option<&str>) -> bool {
        let selection = Selection { older_than, pattern: pattern.map(WildMatch::new), also: BTreeSet::new() };
        selection.objection(&judge(cluster).unwrap(), NOW).is_none()
    }

    #[test]
    fn the_newest_resource_decides_and_an_unknown_age_is_not_old() {
        assert!(is_swept(cluster(true, &[Some(2 * DAY), None]), DAY, None));
        assert!(!is_swept(cluster(true, &[Some(2 * DAY), Some(DAY / 2)]), DAY, None));
        assert!(!is_swept(cluster(true, &[None]), DAY, None));
        assert!(is_swept(cluster(true, &[None]), Duration::ZERO, None));
    }

    #[test]
    fn an_old_disk_lends_no_age_to_what_would_be_deleted() {
        let mut cluster = cluster(true, &[None, Some(30 * DAY)]);
        cluster.resources[1].category = Some(Category::Volumes);
        assert!(!is_swept(cluster, DAY, None));
    }

    #[test]
    fn a_cluster_that_is_not_proven_dead_needs_a_pattern_that_fits_its_whole_name() {
        let swept =
            [None, Some("ci"), Some("ci-*")].map(|it| is_swept(cluster(false, &[Some(DAY)]), DAY, it));
        assert_eq!(swept, [false, false, true]);
    }

    #[test]
    fn a_sign_that_was_not_read_makes_the_state_unknown() {
        let denied = Unknown::new("denied");
        for sign in [Sign::NotLookedFor, Sign::Failed(denied.clone()), Sign::Unavailable(denied)] {
            let mut cluster = cluster(true, &[Some(DAY)]);
            cluster.signs.scaling_groups = sign;
            assert_eq!(judge(cluster.clone()).unwrap().state, State::Unknown);
            assert!(!is_swept(cluster, Duration::ZERO, Some("*")));
        }
    }
}
