//! Keeps only the annotations that cloudhold reads. An object can have 256 KiB of others.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fmt,
    hash::{DefaultHasher, Hash, Hasher},
    sync::OnceLock,
};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};

/// The keys that cloudhold and the clouds' controllers use start with these.
const READ: [&str; 8] = [
    "cloudhold.dev/",
    "kubernetes.io/",
    "service.beta.kubernetes.io/",
    "alb.ingress.kubernetes.io/",
    "ingress.gcp.kubernetes.io/",
    "cloud.google.com/",
    "networking.gke.io/",
    "services.cloud.sap.com/",
];
/// A copy of the whole manifest.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Holds a hash of the other annotations, so that an edit of one still shows. No annotation can have this key.
const OTHERS: &str = "~";

static ALSO_READ: OnceLock<Vec<&str>> = OnceLock::new();

/// Keeps the keys that start with these too. Building the providers calls it, which comes before any object is read.
pub fn also_read(prefixes: Vec<&'static str>) {
    ALSO_READ.get_or_init(|| prefixes);
}

pub(super) fn is_read(key: &str) -> bool {
    READ.iter().chain(ALSO_READ.get().into_iter().flatten()).any(|prefix| key.starts_with(prefix))
}

#[derive(Debug, Default)]
pub struct Annotations {
    kept: BTreeMap<String, String>,
    others: Option<u64>,
}

impl Annotations {
    fn add(&mut self, key: Cow<str>, value: Cow<str>) {
        if is_read(&key) || key == OTHERS {
            self.kept.insert(key.into_owned(), value.into_owned());
        } else if key != LAST_APPLIED {
            let mut hasher = DefaultHasher::new();
            (key, value).hash(&mut hasher);
            self.others = Some(self.others.unwrap_or(0).wrapping_add(hasher.finish()));
        }
    }

    /// Returns those that are read, and adds the others to `hasher`.
    pub(super) fn into_read(self, hasher: &mut impl Hasher) -> Box<[(String, String)]> {
        let Self { mut kept, others } = self;
        let earlier = kept.remove(OTHERS).and_then(|hash| u64::from_str_radix(&hash, 16).ok());
        others.or(earlier).hash(hasher);
        kept.into_iter().collect()
    }

    /// Reading the result again changes nothing.
    pub fn into_map(mut self) -> BTreeMap<String, String> {
        self.kept.extend(self.others.map(|hash| (OTHERS.to_owned(), format!("{hash:x}"))));
        self.kept
    }
}

impl From<BTreeMap<String, String>> for Annotations {
    fn from(all: BTreeMap<String, String>) -> Self {
        let mut annotations = Self::default();
        all.into_iter().for_each(|(key, value)| annotations.add(key.into(), value.into()));
        annotations
    }
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Annotations {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(Text(key)) = map.next_key()? {
            if key == LAST_APPLIED {
                map.next_value::<IgnoredAny>()?;
            } else {
                self.add(key, map.next_value::<Text>()?.0);
            }
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_teams_annotation_takes_no_room_and_its_edit_still_shows() {
        let read = |value: String| {
            let all = serde_json::json!({"example.com/config": value, "cloudhold.dev/ignore": "true"});
            Annotations::deserialize(all).unwrap().into_map()
        };
        let kept = read("x".repeat(250_000));
        assert_eq!(kept["cloudhold.dev/ignore"], "true");
        assert!(kept.values().all(|value| value.len() <= 16));
        assert_ne!(kept, read("y".repeat(250_000)));
        assert_eq!(kept, Annotations::from(kept.clone()).into_map());
    }
}
