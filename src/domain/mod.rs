//! The types that every other layer works with, and the formats in which they are stored.

pub mod address;
pub mod asset;
mod checks;
mod clock;
mod cost;
mod edit;
mod finding;
mod footprint;
mod identity;
pub mod kinds;
mod life;
pub mod names;
mod node;
pub mod parse;
pub mod receipt;
mod remark;
pub mod survey;
pub mod text;
mod text_map;
mod timing;
pub mod volume;

pub use asset::{Asset, Category};
pub use checks::{Backends, Check, Checks};
pub use clock::{Clock, TimeMath};
pub use cost::Cost;
pub use edit::{Notice, Withdrawal};
pub use finding::{Answer, Finding, Proof, Reach, ResourceId, Standing, Unknown};
pub use footprint::{
    Deprovision, Footprint, Home, Leftover, Phase, Record, Release, Retry, Sighting, UnreadableFootprint,
};
pub use identity::{Identity, Scope};
pub use kinds::{Kind, Makes, Manifest, ObjectRef, Spec, Subject};
pub use life::{KarpenterMachine, Sign, SignsOfLife};
pub use node::Node;
pub use remark::Remark;
pub use text_map::TextMap;
pub use timing::{Pace, Timing, growing_delays};
