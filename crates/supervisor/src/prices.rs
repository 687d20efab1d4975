//! What an hour of each size costs.

use std::collections::BTreeMap;

use pols_api::{Price, Resources, Size, text::quoted};

use crate::{Error, Result};

/// A cent an hour for each CPU.
const DEFAULT_MICROS_PER_CPU_HOUR: u64 = 10_000;
const MAX_PRICE: f64 = 1e6;

#[derive(Debug, Clone)]
pub struct Prices {
    pub currency: String,
    chosen: BTreeMap<Size, u64>,
}

impl Prices {
    /// Each of `prices` is such as `small=0.02`.
    pub fn new(currency: &str, prices: &[String]) -> Result<Self> {
        if currency.len() != 3 || !currency.bytes().all(|b| b.is_ascii_alphabetic()) {
            return Err(Error::invalid(format!(
                "--currency {} is not a three-letter code, such as EUR.",
                quoted(currency)
            )));
        }
        let parse = |price: &String| {
            let parsed = price.split_once('=').and_then(|(size, amount)| {
                let amount =
                    amount.trim().parse::<f64>().ok().filter(|amount| (0.0..=MAX_PRICE).contains(amount))?;
                Some((size.trim().parse().ok()?, (amount * 1e6).round() as u64))
            });
            parsed.ok_or_else(|| {
                Error::invalid(format!(
                    "--price {} is not valid. Give a size (small, default, large or xlarge) and its price for an hour, \
                     with a decimal point, such as small=0.02.",
                    quoted(price)
                ))
            })
        };
        Ok(Self {
            currency: currency.to_ascii_uppercase(),
            chosen: prices.iter().map(parse).collect::<Result<_>>()?,
        })
    }

    fn of_size(&self, size: Size) -> u64 {
        self.chosen
            .get(&size)
            .copied()
            .unwrap_or(u64::from(size.resources().cpus) * DEFAULT_MICROS_PER_CPU_HOUR)
    }

    pub fn micros_per_hour(&self, resources: Resources) -> u64 {
        self.share(resources, resources.cpus, resources.memory_bytes)
    }

    pub fn micros_per_paused_hour(&self, resources: Resources, held_memory_bytes: u64) -> u64 {
        self.share(resources, 0, held_memory_bytes.min(resources.memory_bytes))
    }

    /// Half of a size's price is for its CPUs, and half for its memory. The size is the smallest that holds `of`.
    fn share(&self, of: Resources, cpus: u32, memory_bytes: u64) -> u64 {
        let holds = |size: &Size| {
            size.resources().cpus >= of.cpus && size.resources().memory_bytes >= of.memory_bytes
        };
        let size = Size::ALL.iter().copied().find(holds).unwrap_or(Size::Xlarge);
        let (whole, price) = (size.resources(), u128::from(self.of_size(size)));
        let part = |amount: u64, whole: u64| price * u128::from(amount) / u128::from(whole);
        let twice = part(cpus.into(), whole.cpus.into()) + part(memory_bytes, whole.memory_bytes);
        u64::try_from(twice / 2).unwrap_or(u64::MAX)
    }

    pub fn list(&self) -> Vec<Price> {
        Size::ALL.iter().map(|size| Price { size: *size, micros_per_hour: self.of_size(*size) }).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chosen_price_replaces_only_its_own_default() {
        let prices = Prices::new("usd", &["large=1.1".into()]).unwrap();
        let micros: Vec<u64> = prices.list().iter().map(|price| price.micros_per_hour).collect();
        assert_eq!((prices.currency.as_str(), micros), ("USD", vec![20_000, 40_000, 1_100_000, 160_000]));
    }

    #[test]
    fn any_size_costs_its_share_of_the_smallest_that_holds_it() {
        let prices = Prices::new("EUR", &["large=1".into()]).unwrap();
        let size = |cpus, gib: u64| Resources { cpus, memory_bytes: gib << 30, disk_bytes: 0 };
        let micros =
            [size(8, 16), size(2, 16), size(1, 2), size(32, 64)].map(|size| prices.micros_per_hour(size));
        assert_eq!(micros, [1_000_000, 625_000, 10_000, 320_000]);
        assert_eq!([0, 4 << 30].map(|held| prices.micros_per_paused_hour(size(8, 16), held)), [0, 125_000]);
    }

    #[test]
    fn a_price_that_could_be_misread_is_refused() {
        for price in ["small", "tiny=1", "small=0,02", "small=-1", "small=NaN", "small=€1"] {
            assert!(Prices::new("EUR", &[price.into()]).is_err(), "{price}");
        }
    }
}
