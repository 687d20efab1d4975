//! Readers of flag values.

pub use pols_api::text::parse_size as bytes;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use pols_api::{UnknownWord, VolumeAttachment};

/// One of an API enum's words, which help and completions then list.
pub fn one_of<T>(all: &'static [T], spell: fn(T) -> &'static str) -> impl TypedValueParser<Value = T>
where
    T: FromStr<Err = UnknownWord> + Copy + Send + Sync,
{
    PossibleValuesParser::new(all.iter().copied().map(spell)).try_map(|word| word.parse::<T>())
}

/// A duration with its unit, in seconds.
pub fn duration(text: &str) -> Result<u64, String> {
    match humantime::parse_duration(text) {
        // To the parser, M is months, which nobody who types 30M means.
        Ok(duration) if duration.as_secs() > 0 && duration.subsec_nanos() == 0 && !text.contains('M') => {
            Ok(duration.as_secs())
        }
        _ => Err("expected a duration of a second or more, with its unit, such as 90s, 30m, 8h or 7d".into()),
    }
}

/// A time in RFC 3339, or a duration before now.
pub fn moment(text: &str) -> Result<pols_api::Timestamp, String> {
    let ago = |_| duration(text).map(|seconds| pols_api::Timestamp::now().minus_seconds(seconds));
    text.parse()
        .or_else(ago)
        .map_err(|_| "expected a time such as 2030-01-31T09:00:00Z, or how long ago, such as 10m".into())
}

/// A number of seconds, or a duration with its unit.
pub fn seconds(text: &str) -> Result<u64, String> {
    let seconds = text.parse().ok().filter(|&seconds| seconds > 0).or_else(|| duration(text).ok());
    seconds.ok_or_else(|| "expected a whole number of seconds above zero, or a duration such as 10m".into())
}

/// A duration, or `off`, which the API spells as zero.
pub fn duration_or_off(text: &str) -> Result<u64, String> {
    if text == "off" { Ok(0) } else { duration(text).map_err(|expected| expected + ", or off") }
}

pub fn count(text: &str) -> Result<u64, String> {
    text.parse().map_err(|_| "expected a whole number".into())
}

/// An amount of money, in millionths.
pub fn micros(text: &str) -> Result<u64, String> {
    let amount = text.parse::<f64>().ok().filter(|amount| (0.0..1e12).contains(amount));
    amount
        .map(|amount| (amount * 1e6).round() as u64)
        .ok_or_else(|| "expected an amount with a decimal point, such as 250.00".into())
}

pub fn attachment(text: &str) -> Result<VolumeAttachment, String> {
    match text.split_once(':') {
        // Docker's `:ro` would otherwise make a writable folder with an odd name.
        Some((volume, path)) if !volume.is_empty() && path.starts_with('/') && !path.contains(':') => {
            Ok(VolumeAttachment { volume: volume.into(), path: path.into() })
        }
        _ => Err("expected a volume's name, a colon and an absolute path, such as data:/mnt/data".into()),
    }
}

pub fn port(text: &str) -> Result<u16, String> {
    text.parse().ok().filter(|&port| port > 0).ok_or_else(|| "expected a port from 1 to 65535".into())
}

/// `NAME=VALUE`, or `NAME` for its value here, which keeps a secret out of the process list.
pub fn variable(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some(("", _)) => Err("expected NAME=VALUE, but the name is empty".into()),
        Some((name, value)) => Ok((name.into(), value.into())),
        None => match std::env::var(text) {
            Ok(value) => Ok((text.into(), value)),
            Err(_) => Err("expected NAME=VALUE, or the name of a variable that is set here".into()),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_needs_a_plain_unit() {
        assert_eq!(["90s", "1h30m", "7d"].map(duration), [Ok(90), Ok(5400), Ok(604_800)]);
        for text in ["", "30", "0s", "-1h", "500ms", "30M", "soon", "99999999999999999999d"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_size_needs_a_unit() {
        assert_eq!(["10GiB", "1.5 g", "20MB"].map(bytes), [Ok(10 << 30), Ok(3 << 29), Ok(20_000_000)]);
        for text in ["", "10", "GiB", "0G", "-1G", "1,5G", "1e3G", "10 gigs"] {
            assert!(bytes(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_value_keeps_its_equals_signs() {
        assert_eq!(variable("URL=a=b"), Ok(("URL".into(), "a=b".into())));
        assert_eq!(variable("EMPTY="), Ok(("EMPTY".into(), String::new())));
        for text in ["", "=x", "NO_SUCH_VARIABLE_IS_SET"] {
            assert!(variable(text).is_err(), "{text}");
        }
    }
}
