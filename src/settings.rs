//! The settings that the guard and the commands have in common.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::provider::{self, Pace, ProviderFlags};

const DEFAULT_GRACE: Duration = Duration::from_secs(300);
const DEFAULT_REFRESH: Duration = Duration::from_secs(300);
const DEFAULT_CLOUD_TIMEOUT: Duration = Duration::from_secs(20);
const DEFAULT_REPAIR_LIMIT: u32 = 60;

/// Unset values stay unset, so that a command can take them from the installed guard.
#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Provider and timing")]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// The cloud to ask; repeatable [default: detected from the Nodes]
    #[arg(long = "provider", env = "CLOUDHOLD_PROVIDER", value_name = "NAME")]
    #[arg(value_delimiter = ',', value_parser = provider::NAMES)]
    pub providers: Vec<String>,

    /// The name that the cluster's controllers put on cloud resources [default: detected]
    #[arg(long, env = "CLOUDHOLD_CLUSTER_NAME", value_name = "NAME", value_parser = word)]
    pub cluster_name: Option<String>,

    #[command(flatten)]
    #[serde(flatten)]
    pub provider_flags: ProviderFlags,

    /// How long a controller has to clean up before leftovers count as leaked [default: 5m]
    #[arg(long, env = "CLOUDHOLD_GRACE", value_name = "DURATION", value_parser = duration)]
    #[serde(with = "humantime_serde")]
    grace: Option<Duration>,

    /// How long absence must hold when the cloud could still be hiding a new resource [default: per provider]
    #[arg(long, env = "CLOUDHOLD_SETTLE", value_name = "DURATION", value_parser = duration)]
    #[serde(with = "humantime_serde")]
    pub settle: Option<Duration>,

    /// Release an object that has been held this long, and record that [default: never]
    #[arg(long, env = "CLOUDHOLD_RELEASE_AFTER", value_name = "DURATION", value_parser = duration_or_never)]
    #[serde(with = "humantime_serde")]
    release_after: Option<Duration>,

    /// The gap between cloud reads while nothing is held [default: 5m]
    #[arg(long, env = "CLOUDHOLD_REFRESH", value_name = "DURATION", value_parser = positive_duration)]
    #[serde(with = "humantime_serde")]
    refresh: Option<Duration>,

    /// The deadline of one cloud call [default: 20s]
    #[arg(long, env = "CLOUDHOLD_CLOUD_TIMEOUT", value_name = "DURATION", value_parser = positive_duration)]
    #[serde(with = "humantime_serde")]
    cloud_timeout: Option<Duration>,

    /// The most cloud resources to delete in one minute [default: 60]
    #[arg(long, env = "CLOUDHOLD_REPAIR_LIMIT", value_name = "COUNT")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    repair_limit: Option<u32>,
}

impl Settings {
    pub fn grace(&self) -> Duration {
        self.grace.unwrap_or(DEFAULT_GRACE)
    }

    /// The provider's pace, with `--settle` if that was given.
    pub fn pace(&self, pace: Pace) -> Pace {
        Pace { settle: self.settle.unwrap_or(pace.settle), ..pace }
    }

    pub fn release_after(&self) -> Option<Duration> {
        self.release_after.filter(|limit| *limit != NEVER)
    }

    pub fn refresh(&self) -> Duration {
        self.refresh.unwrap_or(DEFAULT_REFRESH)
    }

    pub fn cloud_timeout(&self) -> Duration {
        self.cloud_timeout.unwrap_or(DEFAULT_CLOUD_TIMEOUT)
    }

    pub fn repair_limit(&self) -> usize {
        self.repair_limit.unwrap_or(DEFAULT_REPAIR_LIMIT) as usize
    }

    /// These settings, with the gaps filled from `installed`.
    pub fn or(&self, installed: &Self) -> serde_json::Result<Self> {
        let mut merged = serde_json::to_value(installed)?;
        if let Value::Object(told) = serde_json::to_value(self)? {
            for (key, value) in told {
                if !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()) {
                    merged[key] = value;
                }
            }
        }
        serde_json::from_value(merged)
    }
}

/// A thousand years. `never` needs a value of its own to override an installed limit.
pub const NEVER: Duration = Duration::from_secs(1000 * 365 * 86_400);

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text.trim());
    duration
        .map(|duration| duration.min(NEVER))
        .map_err(|error| format!("{error}; write it like 30s, 5m or 1h30m"))
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "it must be more than zero".into())
}

pub fn duration_or_never(text: &str) -> Result<Duration, String> {
    if text.trim() == "never" { Ok(NEVER) } else { duration(text) }
}

pub fn interval(text: &str) -> Result<Duration, String> {
    if text.trim() == "never" { Ok(NEVER) } else { positive_duration(text) }
}

/// A name that goes into cloud filters and Kubernetes paths.
pub fn word(text: &str) -> Result<String, String> {
    let allowed = |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
    if text.starts_with(|first: char| first.is_ascii_alphanumeric()) && text.chars().all(allowed) {
        Ok(text.to_owned())
    } else {
        Err("it must start with a letter or digit, and have only those, '-', '_' and '.'".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_command_is_told_wins_over_the_installed_settings() {
        let installed = r#"{"providers":["aws"],"grace":"1m","releaseAfter":"1h","fromALaterRelease":1}"#;
        let told = Settings { release_after: duration_or_never("never").ok(), ..Settings::default() };
        let merged = told.or(&serde_json::from_str(installed).unwrap()).unwrap();
        assert_eq!(merged.providers, ["aws"]);
        assert_eq!(merged.grace(), Duration::from_secs(60));
        assert_eq!(merged.release_after(), None);
    }
}
