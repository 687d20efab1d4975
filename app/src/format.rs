//! Numbers and times in words. Integer arithmetic throughout keeps float printing out of the WASM.

use std::fmt::Write;

use pols_api::{Org, Timestamp};

/// A figure and its unit, apart so that the unit can be dimmed.
#[derive(Debug, Clone, PartialEq)]
pub struct Amount {
    pub figure: String,
    pub unit: &'static str,
}

impl std::fmt::Display for Amount {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.figure, self.unit)
    }
}

pub fn bytes(count: u64) -> Amount {
    const UNITS: [&str; 6] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
    let power = (count.max(1).ilog2() / 10).min(5);
    let size = 1u64 << (10 * power);
    let tenths = (count.saturating_mul(10).saturating_add(size / 2)) / size;
    let figure = if tenths >= 1000 || tenths.is_multiple_of(10) {
        ((tenths + 5) / 10).to_string()
    } else {
        format!("{}.{}", tenths / 10, tenths % 10)
    };
    Amount { figure, unit: UNITS[power as usize] }
}

pub fn cpus(millicores: u64) -> Amount {
    let hundredths = millicores.saturating_add(5) / 10;
    let figure = match hundredths % 100 {
        0 => (hundredths / 100).to_string(),
        fraction => format!("{}.{fraction:02}", hundredths / 100),
    };
    Amount { figure, unit: "vCPU" }
}

/// Such as "45 s", "12 min", "3 h" or "9 days", to the nearest unit.
pub fn span(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds} s"),
        60..3570 => format!("{} min", (seconds + 30) / 60),
        3570..171_000 => format!("{} h", (seconds + 1800) / 3600),
        _ => format!("{} days", seconds.saturating_add(43_200) / 86_400),
    }
}

/// To two units, such as "1 h 30 min". Hours never become days, since prices are by the hour.
pub fn duration(seconds: u64) -> String {
    let parts = [(seconds / 3600, "h"), (seconds / 60 % 60, "min"), (seconds % 60, "s")];
    let first = parts.iter().position(|part| part.0 > 0).unwrap_or(2);
    match parts[first..] {
        [(large, large_unit), (small @ 1.., small_unit), ..] => {
            format!("{large} {large_unit} {small} {small_unit}")
        }
        _ => format!("{} {}", parts[first].0, parts[first].1),
    }
}

/// `micros` are millionths of the currency's unit. `decimals` is 1 to 6.
pub fn money(micros: u64, currency: &str, decimals: u32) -> String {
    let step = 10u64.pow(6 - decimals);
    let (steps, one) = (micros.saturating_add(step / 2) / step, 10u64.pow(decimals));
    let figure = format!("{}.{:02$}", steps / one, steps % one, decimals as usize);
    match currency {
        "EUR" => format!("€{figure}"),
        "USD" => format!("${figure}"),
        "GBP" => format!("£{figure}"),
        _ => format!("{figure} {currency}"),
    }
}

pub fn relative(at: Timestamp, now: Timestamp) -> String {
    match (now.since(at).as_secs(), at.since(now).as_secs()) {
        (_, ahead @ 5..) => format!("in {}", span(ahead)),
        (0..60, _) => "just now".to_owned(),
        (behind, _) => format!("{} ago", span(behind)),
    }
}

/// How long something took, such as "40 ms", "2.5 s" or "3 min 5 s".
pub fn elapsed(millis: u64) -> String {
    match millis {
        0..1000 => format!("{millis} ms"),
        1000..10_000 => format!("{}.{} s", millis / 1000, millis / 100 % 10),
        _ => duration(millis / 1000),
    }
}

/// Spells out the characters with which a guest could hide or reorder what a person reads, and the bytes of a
/// file's name that are not UTF-8.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => shown.push(c),
            '\0'..' ' => shown.extend(char::from_u32(0x2400 + u32::from(c))),
            '\u{7f}'..='\u{9f}'
            | '\u{200b}'
            | '\u{200e}'
            | '\u{200f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}' => _ = write!(shown, "<U+{:04X}>", u32::from(c)),
            '\u{10ff80}'.. => _ = write!(shown, "\\x{:02X}", u32::from(c) & 0xff),
            _ => shown.push(c),
        }
    }
    shown
}

/// With the end of its id, if another of `all` has the same name.
pub fn org_name<'a>(org: &Org, mut all: impl Iterator<Item = &'a Org>) -> String {
    let id = org.id.as_str();
    match all.any(|other| other.id != org.id && other.name.eq_ignore_ascii_case(&org.name)) {
        true => format!("{} ({})", org.name, &id[id.len().saturating_sub(4)..]),
        false => org.name.clone(),
    }
}

pub fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

pub fn capitalized(word: &str) -> String {
    let mut word = word.to_owned();
    if let Some(first) = word.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_at_most_one_decimal() {
        let words = [0, 1023, 1536, 150 << 20, 8 << 30].map(|count| bytes(count).to_string());
        assert_eq!(words, ["0 B", "1023 B", "1.5 KiB", "150 MiB", "8 GiB"]);
        assert_eq!(bytes(u64::MAX).unit, "PiB");
    }

    #[test]
    fn cpus_are_rounded_to_hundredths() {
        assert_eq!([0, 46, 1999, 4000].map(|use_| cpus(use_).figure), ["0", "0.05", "2", "4"]);
    }

    #[test]
    fn durations_have_at_most_two_units() {
        assert_eq!(
            [0, 61, 3601, 5430, 172_800].map(duration),
            ["0 s", "1 min 1 s", "1 h", "1 h 30 min", "48 h"]
        );
    }

    #[test]
    fn money_is_rounded_and_carries_its_currency() {
        assert_eq!(money(1_995_000, "EUR", 2), "€2.00");
        assert_eq!(money(1_250, "CHF", 4), "0.0013 CHF");
    }

    #[test]
    fn times_read_forwards_and_backwards() {
        let now = Timestamp::from(1_000_000_000);
        assert_eq!(relative(now.plus_seconds(1), now), "just now");
        assert_eq!(relative(now.plus_seconds(3599), now), "in 1 h");
        assert_eq!(relative(now.minus_seconds(150), now), "3 min ago");
        assert_eq!(relative(now.minus_seconds(3 * 86_400), now), "3 days ago");
        assert_eq!([40, 2590, 185_000].map(elapsed), ["40 ms", "2.5 s", "3 min 5 s"]);
    }
}
