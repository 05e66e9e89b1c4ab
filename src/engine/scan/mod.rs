//! Finds every cluster that has left something in an account. It reads only listings, and so decides no delete.

mod sweeps;

use futures::{StreamExt, stream::FuturesUnordered};
pub use sweeps::{SweepPlan, Sweeps};

use crate::{
    domain::{Category, Unknown, survey::Regions},
    provider::Cloud,
    rules::scan::{self, Row},
};

#[derive(Default)]
pub struct Scan {
    pub rows: Vec<Row>,
    /// The regions, or other parts of the account, that were read.
    pub areas: Vec<String>,
    /// Those that could not be read.
    pub failures: Vec<(String, Unknown)>,
    /// The categories that could not be read in an area.
    pub unread: Vec<(String, Category, Unknown)>,
}

/// `tell` hears how many areas are done, and how many there are.
pub async fn run(cloud: &dyn Cloud, regions: &Regions, tell: impl Fn(usize, usize)) -> Scan {
    let mut scan = Scan::default();
    let areas = match cloud.survey_areas(regions).await {
        Ok(areas) => areas,
        Err(unknown) => return Scan { failures: vec![(cloud.name().into(), unknown)], ..scan },
    };
    let mut surveys = FuturesUnordered::from_iter(
        areas.iter().map(|area| async move { (area.clone(), cloud.survey(area, regions).await) }),
    );
    tell(0, areas.len());
    while let Some((area, survey)) = surveys.next().await {
        match survey {
            Ok(survey) => {
                scan.rows.extend(scan::judge_all(survey.clusters));
                scan.unread
                    .extend(survey.unread.into_iter().map(|(category, why)| (area.clone(), category, why)));
                scan.areas.push(area);
            }
            Err(unknown) => scan.failures.push((area, unknown)),
        }
        tell(areas.len() - surveys.len(), areas.len());
    }
    scan.areas.sort();
    scan.failures.sort_by(|left, right| left.0.cmp(&right.0));
    scan.unread.sort_by(|left, right| (left.1, &left.0).cmp(&(right.1, &right.0)));
    scan
}
