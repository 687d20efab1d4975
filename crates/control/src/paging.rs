//! Pages of a collection.

use pols_api::{Page, limits};

use crate::{Error, Result};

/// The size of one page of a collection.
#[derive(Clone, Copy)]
pub(crate) struct PageSize(pub u32);

impl PageSize {
    pub fn new(limit: Option<u32>) -> Result<Self> {
        match limit.unwrap_or(limits::PAGE_DEFAULT_ITEMS) {
            size @ 1..=limits::PAGE_MAX_ITEMS => Ok(Self(size)),
            _ => Err(Error::invalid(format!("limit must be from 1 to {}.", limits::PAGE_MAX_ITEMS))),
        }
    }

    /// One more than the page holds, which shows whether another page follows.
    pub fn rows_to_fetch(self) -> u32 {
        self.0 + 1
    }

    pub fn page<T>(self, mut items: Vec<T>, cursor_of: impl Fn(&T) -> String) -> Page<T> {
        let more = items.len() > self.0 as usize;
        items.truncate(self.0 as usize);
        let next_cursor = items.last().filter(|_| more).map(cursor_of);
        Page { items, next_cursor }
    }
}

pub(crate) fn parse_cursor<T: std::str::FromStr>(cursor: Option<&str>) -> Result<Option<T>> {
    let parsed = cursor.filter(|cursor| !cursor.is_empty()).map(str::parse).transpose();
    parsed.map_err(|_| Error::invalid("That cursor is not valid. Pass the next_cursor of the page before."))
}
