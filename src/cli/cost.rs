//! How every command words a cost.

use crate::{
    domain::{Cost, text},
    provider::prices,
};

/// Nothing if there are no resources, or none with a known price.
pub fn sentence(subject: &str, cost: Cost) -> Option<String> {
    let dollars = cost.dollars().filter(|_| !cost.is_of_nothing())?;
    let unpriced = match cost.unpriced {
        0 => String::new(),
        count => format!(", without {} of no known price", text::count(count, "resource")),
    };
    Some(format!(
        "{subject} costs about ${dollars:.2} a month: an estimate from list prices of {}{unpriced}.",
        prices::DATE
    ))
}
