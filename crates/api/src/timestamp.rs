use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use time::{OffsetDateTime, format_description::well_known::Rfc3339};

/// A moment, to the millisecond. On the wire it is RFC 3339 in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = String, format = DateTime))]
#[cfg_attr(feature = "sql", derive(sqlx::Type), sqlx(transparent))]
pub struct Timestamp(i64);

/// The end of the year 9999, after which RFC 3339 has no spelling.
const LAST_MILLIS: i64 = 253_402_300_799_999;

impl Timestamp {
    #[cfg(not(target_arch = "wasm32"))]
    pub fn now() -> Self {
        let elapsed = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self::from(i64::try_from(elapsed.as_millis()).unwrap_or(LAST_MILLIS))
    }

    /// Milliseconds since the Unix epoch.
    pub fn millis(self) -> i64 {
        self.0
    }

    pub fn plus_seconds(self, seconds: u64) -> Self {
        Self::from(self.0.saturating_add_unsigned(seconds.saturating_mul(1000)))
    }

    pub fn minus_seconds(self, seconds: u64) -> Self {
        Self::from(self.0.saturating_sub_unsigned(seconds.saturating_mul(1000)))
    }

    /// Zero when `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> std::time::Duration {
        std::time::Duration::from_millis(u64::try_from(self.0 - earlier.0).unwrap_or(0))
    }
}

/// From milliseconds since the Unix epoch.
impl From<i64> for Timestamp {
    fn from(millis: i64) -> Self {
        Self(millis.clamp(0, LAST_MILLIS))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at = OffsetDateTime::from_unix_timestamp(self.0 / 1000).map_err(|_| fmt::Error)?;
        let (year, month, day) = at.to_calendar_date();
        let (hour, minute, second) = at.to_hms();
        let (month, milli) = (u8::from(month), self.0 % 1000);
        write!(f, "{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}.{milli:03}Z")
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

impl std::str::FromStr for Timestamp {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let at = OffsetDateTime::parse(text, &Rfc3339)
            .map_err(|_| "expected a time such as 2030-01-31T09:00:00Z")?;
        Ok(Self::from(at.unix_timestamp() * 1000 + i64::from(at.millisecond())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_time_is_written_back_in_utc() {
        let at: Timestamp = serde_json::from_value("2030-01-01T01:02:03.04+02:00".into()).unwrap();
        assert_eq!(at.to_string(), "2029-12-31T23:02:03.040Z");
    }

    #[test]
    fn arithmetic_stays_within_what_can_be_written() {
        assert_eq!(Timestamp::from(5).plus_seconds(u64::MAX).to_string(), "9999-12-31T23:59:59.999Z");
        assert_eq!(Timestamp::from(5).minus_seconds(u64::MAX).to_string(), "1970-01-01T00:00:00.000Z");
    }
}
