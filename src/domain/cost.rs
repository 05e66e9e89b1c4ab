//! An estimate of what resources cost in a month.

use std::{fmt, iter::Sum};

use serde::{Serialize, Serializer};

/// In JSON it is a number of US dollars, or null if no price is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// In tenths of a cent.
    mills: u64,
    priced: usize,
    /// How many of the resources have no known price.
    pub unpriced: usize,
}

impl Cost {
    pub fn of_one(mills: Option<u64>) -> Self {
        Self { mills: mills.unwrap_or(0), priced: mills.is_some().into(), unpriced: mills.is_none().into() }
    }

    /// Free resources beside unpriced ones do not make a price of zero.
    pub fn dollars(self) -> Option<f64> {
        (self.mills > 0 || self.unpriced == 0).then(|| (self.mills as f64 / 10.0).round() / 100.0)
    }

    pub fn is_of_nothing(self) -> bool {
        self == Self::default()
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |all, one| Self {
            mills: all.mills.saturating_add(one.mills),
            priced: all.priced + one.priced,
            unpriced: all.unpriced + one.unpriced,
        })
    }
}

/// A plus sign says that some prices are not known.
impl fmt::Display for Cost {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.dollars() {
            Some(dollars) => write!(formatter, "${dollars:.2}{}", if self.unpriced > 0 { "+" } else { "" }),
            None => formatter.write_str("-"),
        }
    }
}

impl Serialize for Cost {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.dollars().serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_price_is_never_shown_as_zero() {
        let shown =
            |prices: &[Option<u64>]| prices.iter().copied().map(Cost::of_one).sum::<Cost>().to_string();
        assert_eq!(shown(&[None, Some(0)]), "-");
        assert_eq!(shown(&[Some(0)]), "$0.00");
        assert_eq!(shown(&[Some(16_430), Some(75), None]), "$16.51+");
    }
}
