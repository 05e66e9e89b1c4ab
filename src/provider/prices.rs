//! List prices in US dollars, for a month of 730 hours without traffic, in each cloud's main US region.

use crate::{
    domain::{Cost, Leftover, Record, survey::SurveyedResource},
    rules::{assets::AssetEntry, entries::Entry},
};

pub const DATE: &str = "2026-12";

/// In tenths of a cent.
#[derive(Clone, Copy)]
enum Price {
    Each(u64),
    /// The price while another resource uses it is not known.
    IfIdle(u64),
    PerGib(u64),
}

/// Each provider, kinds of its resources, and their price.
const PRICES: [(&str, &[&str], Price); 11] = [
    ("aws", &["classic-load-balancer"], Price::Each(18_250)),
    ("aws", &["load-balancer"], Price::Each(16_430)),
    // gp3
    ("aws", &["volume"], Price::PerGib(80)),
    ("aws", &["target-group", "security-group", "security-group-rule", "network-interface"], Price::Each(0)),
    // Each after a project's first five, which cost 18.25 together.
    ("gcp", &["forwarding-rule"], Price::Each(7_300)),
    ("gcp", &["address"], Price::IfIdle(7_300)),
    // pd-balanced
    ("gcp", &["disk"], Price::PerGib(100)),
    (
        "gcp",
        &[
            "backend-service",
            "firewall",
            "health-check",
            "http-health-check",
            "instance-group",
            "network-endpoint-group",
            "route",
            "target-pool",
            "url-map",
        ],
        Price::Each(0),
    ),
    ("azure", &["public-ip"], Price::Each(3_650)),
    // Standard SSD
    ("azure", &["disk"], Price::PerGib(75)),
    ("azure", &["security-rule"], Price::Each(0)),
];

fn of(provider: &str, kind: &str, size_gib: Option<u64>, is_idle: bool) -> Cost {
    let row = PRICES.iter().find(|(name, kinds, _)| *name == provider && kinds.contains(&kind));
    Cost::of_one(row.and_then(|(.., price)| match *price {
        Price::Each(mills) => Some(mills),
        Price::IfIdle(mills) => is_idle.then_some(mills),
        Price::PerGib(mills) => size_gib.map(|size| size.saturating_mul(mills)),
    }))
}

pub fn of_entry(Entry { provider, finding, .. }: &Entry) -> Cost {
    of(provider, &finding.resource.kind, None, finding.used_by.is_empty())
}

pub fn of_asset(AssetEntry { provider, finding, size_gib, .. }: &AssetEntry) -> Cost {
    of(provider, &finding.resource.kind, *size_gib, finding.used_by.is_empty())
}

pub fn of_surveyed(provider: &str, surveyed: &SurveyedResource) -> Cost {
    of(provider, &surveyed.resource.kind, surveyed.size_gib, surveyed.is_idle)
}

pub fn of_leftovers(record: &Record) -> Cost {
    let provider = record.home.as_ref().map_or("", |home| &home.provider);
    record.leftovers.iter().map(|Leftover { resource, .. }| of(provider, &resource.kind, None, false)).sum()
}
