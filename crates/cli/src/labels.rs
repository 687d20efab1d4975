//! The flags that set labels, and those that select by them.

use anyhow::{Error, Result};
use clap::Args;
use pols_api::{LabelQuery, Labels, Selector, collect_labels, labels_in_words, parse_label};

use crate::table::{Cell, cell};

#[derive(Args)]
pub struct SetLabels {
    /// Set a label
    #[arg(long, short, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
}

impl SetLabels {
    pub fn read(self) -> Result<Labels> {
        collect_labels(self.label).map_err(Error::msg)
    }
}

#[derive(Args)]
pub struct ChangeLabels {
    #[command(flatten)]
    pub set: SetLabels,
    /// Remove a label
    #[arg(long, value_name = "KEY")]
    pub remove_label: Vec<String>,
}

#[derive(Args)]
pub struct ByLabels {
    /// Only those with this label; with several, only those with all
    #[arg(long, short, value_name = "KEY=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
}

impl ByLabels {
    pub fn selector(&self) -> Result<Option<Selector>> {
        Ok(Selector::new(collect_labels(self.label.clone()).map_err(Error::msg)?))
    }

    pub fn query(&self) -> Result<LabelQuery> {
        Ok(LabelQuery { label: self.selector()? })
    }

    /// What to say of an empty list: `otherwise`, unless labels have narrowed it.
    pub fn when_empty<'a>(&self, otherwise: &'a str) -> &'a str {
        if self.label.is_empty() { otherwise } else { "None has these labels." }
    }
}

pub fn labels_cell(labels: &Labels) -> Cell {
    cell(if labels.is_empty() { "-".to_owned() } else { labels_in_words(labels) })
}
