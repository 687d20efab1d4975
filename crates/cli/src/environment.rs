//! The flags that set variables in a sandbox.

use std::{
    collections::BTreeMap,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use encoding_rs::{Encoding, UTF_8};
use pols_api::dotenv::{self, References};

use crate::{output::warn, parse};

const MAX_FILE_BYTES: usize = 1 << 20;

#[derive(Args)]
pub struct Environment {
    /// Set a variable; NAME alone takes its value from here
    #[arg(long, short, value_name = "NAME=VALUE", value_parser = parse::variable)]
    env: Vec<(String, String)>,
    /// Set the variables of a .env file; later files and --env override it
    #[arg(long, value_name = "FILE")]
    env_file: Vec<PathBuf>,
    #[command(flatten)]
    expansion: Expansion,
}

impl Environment {
    pub fn read(self) -> Result<BTreeMap<String, String>> {
        let mut variables = BTreeMap::new();
        for path in &self.env_file {
            let found = self.expansion.read_file(path)?;
            if found.is_empty() {
                warn(&format!("{} sets no variables.", path.display()));
            }
            variables.extend(found);
        }
        variables.extend(self.env);
        Ok(variables)
    }
}

/// With neither flag, a file that refers to a variable is refused.
#[derive(Args)]
pub struct Expansion {
    /// In a .env file, replace ${NAME} with the value from an earlier line
    #[arg(long, conflicts_with = "no_expand")]
    expand: bool,
    /// In a .env file, keep ${NAME} as it is written
    #[arg(long)]
    no_expand: bool,
}

impl Expansion {
    pub fn read_file(&self, path: &Path) -> Result<BTreeMap<String, String>> {
        let references = match (self.expand, self.no_expand) {
            (true, _) => References::Expand,
            (_, true) => References::Keep,
            _ => References::Refuse,
        };
        parse_file(path, references).with_context(|| format!("Cannot read {}", path.display()))
    }
}

/// `None` if it is over 1 MiB.
pub fn read_small_file(path: &Path) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= MAX_FILE_BYTES).then_some(bytes))
}

fn parse_file(path: &Path, references: References) -> Result<BTreeMap<String, String>> {
    let bytes = read_small_file(path)?.context("It is over 1 MiB. Copy large data in with `pols cp`.")?;
    let encoding = Encoding::for_label(dotenv::encoding(&bytes).as_bytes()).unwrap_or(UTF_8);
    dotenv::parse(&encoding.decode(&bytes).0, references).map_err(|error| match error.is_reference {
        true => anyhow!("{error} Add --expand to put in its value, or --no-expand to keep the text."),
        false => error.into(),
    })
}
