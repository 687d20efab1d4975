//! How many spares of each size the operator wants.

use std::{collections::BTreeMap, str::FromStr};

use pols_api::{Size, text::quoted};

use crate::{Error, Result};

const MAX_SPARES: usize = 100;

/// A count for every size, such as `1`, or counts for some, such as `default=4,small=1`.
#[derive(Debug, Clone, PartialEq)]
pub struct WarmPoolPlan(BTreeMap<Size, usize>);

impl WarmPoolPlan {
    pub(super) fn spares(&self, size: Size) -> usize {
        self.0.get(&size).copied().unwrap_or(0)
    }
}

impl FromStr for WarmPoolPlan {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let count = |text: &str| text.trim().parse().ok().filter(|count| *count <= MAX_SPARES);
        let of_size = |entry: &str| {
            let (size, spares) = entry.split_once('=')?;
            Some((size.trim().parse().ok()?, count(spares)?))
        };
        let counts = match count(text) {
            Some(spares) => Some(Size::ALL.iter().map(|size| (*size, spares)).collect()),
            None => text.split(',').map(of_size).collect(),
        };
        counts.map(Self).ok_or_else(|| {
            Error::invalid(format!(
                "--warm-pool {} is not valid. Give a count from 0 to {MAX_SPARES} for every size, or counts for \
                 some of small, default, large and xlarge, such as default=4,small=1.",
                quoted(text)
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(text: &str) -> Result<Vec<usize>> {
        let plan: WarmPoolPlan = text.parse()?;
        Ok(Size::ALL.iter().map(|size| plan.spares(*size)).collect())
    }

    #[test]
    fn a_plan_is_one_count_or_a_list_in_which_other_sizes_get_none() {
        assert_eq!(counts("2").unwrap(), [2; 4]);
        assert_eq!(counts("default=4, small = 1").unwrap(), [1, 4, 0, 0]);
        for text in ["", "-1", "101", "huge=1", "small", "small=", "small=1,", "1,2"] {
            assert!(counts(text).unwrap_err().detail.contains("default=4,small=1"), "{text:?}");
        }
    }
}
