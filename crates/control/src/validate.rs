//! Checks on what people type.

use std::collections::BTreeMap;

use pols_api::{
    Labels, Resources, SandboxId, ScreenSize, TemplateId, Timestamp, VolumeId, WindowSize, limits,
    text::{is_unsafe_to_show, quoted, size_in_words},
};

use crate::{Error, Result};

/// A name that can stand in a host name, a path and a command line.
pub(crate) fn name(name: &str) -> Result<()> {
    let allowed = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-';
    let fault = if name.is_empty() {
        "is empty"
    } else if !name.bytes().all(allowed) {
        "has characters that are not allowed"
    } else if name.len() > limits::NAME_CHARS {
        "is too long"
    } else if name.starts_with('-') || name.ends_with('-') {
        "starts or ends with a dash"
    } else if name.parse::<SandboxId>().is_ok()
        || name.parse::<TemplateId>().is_ok()
        || name.parse::<VolumeId>().is_ok()
    {
        "is shaped like an id"
    } else {
        return Ok(());
    };
    Err(Error::invalid(format!(
        "The name {} {fault}. Use up to {} lowercase letters, digits and inner dashes, such as my-agent.",
        quoted(name),
        limits::NAME_CHARS
    )))
}

/// One line of free text, without the space around it.
pub(crate) fn label<'a>(what: &str, text: &'a str) -> Result<&'a str> {
    let text = text.trim();
    if text.is_empty() || text.chars().count() > limits::LABEL_CHARS || text.contains(is_unsafe_to_show) {
        return Err(Error::invalid(format!(
            "{what} must be one line of 1 to {} characters, with no control characters.",
            limits::LABEL_CHARS
        )));
    }
    Ok(text)
}

/// The address as it is stored and compared.
pub(crate) fn email(text: &str) -> Result<String> {
    const MAX_BYTES: usize = 254;
    let email = text.trim().to_lowercase();
    let has_parts = email
        .split_once('@')
        .is_some_and(|(local, domain)| !local.is_empty() && !domain.is_empty() && !domain.contains('@'));
    if !has_parts || email.len() > MAX_BYTES || email.contains(|c: char| c.is_whitespace() || c.is_control())
    {
        return Err(Error::invalid(format!(
            "{} is not an email address. Give one such as you@example.com.",
            quoted(text)
        )));
    }
    Ok(email)
}

pub(crate) fn password(password: &str) -> Result<()> {
    let (min, max) = (limits::PASSWORD_MIN_CHARS, limits::PASSWORD_MAX_CHARS);
    if !(min..=max).contains(&password.chars().count()) {
        return Err(Error::invalid(format!("The password must have {min} to {max} characters.")));
    }
    Ok(())
}

pub(crate) fn variable_name(name: &str) -> Result<()> {
    let is_word = name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    if !is_word || name.bytes().next().is_none_or(|first| first.is_ascii_digit()) {
        return Err(Error::invalid(format!(
            "{} cannot name an environment variable. Use letters, digits and underscores, not a digit first.",
            quoted(name)
        )));
    }
    Ok(())
}

/// When something that lasts `seconds`, from 1 to `max_seconds`, will end.
pub(crate) fn expiry(what: &str, seconds: u64, max_seconds: u64) -> Result<Timestamp> {
    if !(1..=max_seconds).contains(&seconds) {
        let days = max_seconds / (24 * 3600);
        return Err(Error::invalid(format!(
            "{what} lasts from 1 second to {days} days. Choose an expiry in that range."
        )));
    }
    Ok(Timestamp::now().plus_seconds(seconds))
}

pub(crate) fn env(env: &BTreeMap<String, String>) -> Result<()> {
    for (name, value) in env {
        variable_name(name)?;
        no_nul(&format!("The value of {}", quoted(name)), value)?;
    }
    if env.iter().map(|(name, value)| name.len() + value.len() + 2).sum::<usize>() > limits::ENV_BYTES {
        let kib = limits::ENV_BYTES >> 10;
        return Err(Error::invalid(format!("The environment is over {kib} KiB. Put large values in files.")));
    }
    Ok(())
}

/// `labels` with these removed and then those set.
pub(crate) fn changed_labels(labels: &Labels, remove: &[String], set: &Labels) -> Result<Labels> {
    let mut labels = labels.clone();
    remove.iter().for_each(|key| drop(labels.remove(key)));
    labels.extend(set.clone());
    self::labels(&labels).map(|()| labels)
}

pub(crate) fn labels(labels: &Labels) -> Result<()> {
    if labels.len() > limits::LABELS_PER_OBJECT {
        return Err(Error::invalid(format!(
            "There can be {} labels on one thing. Give fewer.",
            limits::LABELS_PER_OBJECT
        )));
    }
    labels.iter().try_for_each(|(key, value)| pols_api::check_label(key, value)).map_err(Error::invalid)
}

/// `base` with those amounts that are given, which are rounded up to whole MiB.
pub(crate) fn resources(
    base: Resources,
    cpus: Option<u32>,
    memory_bytes: Option<u64>,
    disk_bytes: Option<u64>,
) -> Result<Resources> {
    let cpus = cpus.unwrap_or(base.cpus);
    if !(1..=limits::SANDBOX_MAX_CPUS).contains(&cpus) {
        return Err(Error::invalid(format!(
            "A sandbox has from 1 to {} CPUs. Choose within that.",
            limits::SANDBOX_MAX_CPUS
        )));
    }
    let amount = |what: &str, bytes: u64, least: u64, most: u64| match (least..=most).contains(&bytes) {
        true => Ok(bytes.next_multiple_of(1 << 20)),
        false => Err(Error::invalid(format!(
            "A sandbox has from {} to {} of {what}. Choose within that.",
            size_in_words(least),
            size_in_words(most)
        ))),
    };
    let (memory, disk) = (memory_bytes.unwrap_or(base.memory_bytes), disk_bytes.unwrap_or(base.disk_bytes));
    Ok(Resources {
        cpus,
        memory_bytes: amount(
            "memory",
            memory,
            limits::SANDBOX_MIN_MEMORY_BYTES,
            limits::SANDBOX_MAX_MEMORY_BYTES,
        )?,
        disk_bytes: amount("disk", disk, limits::SANDBOX_MIN_DISK_BYTES, limits::SANDBOX_MAX_DISK_BYTES)?,
    })
}

/// The limit as it is stored: zero turns it off.
pub(crate) fn timer(field: &str, seconds: Option<u64>) -> Result<Option<u32>> {
    if seconds.is_some_and(|seconds| seconds > limits::TIMER_MAX_SECONDS) {
        return Err(Error::invalid(format!("{field} can be at most a year. Give 0 to turn it off.")));
    }
    Ok(seconds.filter(|seconds| *seconds > 0).and_then(|seconds| seconds.try_into().ok()))
}

/// A path inside a sandbox.
pub(crate) fn path(what: &str, path: &str) -> Result<()> {
    const PATH_MAX: usize = 4096;
    if path.len() >= PATH_MAX {
        return Err(Error::invalid(format!(
            "{what} is longer than Linux allows. Keep it under {PATH_MAX} bytes."
        )));
    }
    no_nul(what, path)
}

pub(crate) fn no_nul(what: &str, text: &str) -> Result<()> {
    if text.contains('\0') {
        return Err(Error::invalid(format!(
            "{what} holds a NUL character, which Linux cannot pass on. Remove it."
        )));
    }
    Ok(())
}

/// A terminal's size for the guest, kept within what it can hold.
pub(crate) fn window(size: WindowSize) -> pols_channel::proto::WindowSize {
    let side = |cells: u16| u32::from(cells.clamp(2, limits::TERMINAL_MAX_CELLS_A_SIDE));
    pols_channel::proto::WindowSize { cols: side(size.cols), rows: side(size.rows) }
}

pub fn screen(size: ScreenSize) -> Result<ScreenSize> {
    let least = ScreenSize::MIN_DESKTOP_SIDE;
    if size.width.min(size.height) < least {
        return Err(Error::invalid(format!(
            "A screen of {size} is too small. Give each side {least} pixels or more."
        )));
    }
    Ok(size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_name_is_refused_with_its_fault() {
        let long = "a".repeat(41);
        for (text, fault) in [
            ("", "empty"),
            ("Demo", "not allowed"),
            ("a.b", "not allowed"),
            ("é", "not allowed"),
            ("-a", "dash"),
            (&long, "too long"),
            ("sbx-01z0z9abcdef", "like an id"),
        ] {
            assert!(name(text).unwrap_err().detail.contains(fault), "{text}");
        }
        for text in ["a", "0", "sbx-demo", &long[1..]] {
            assert!(name(text).is_ok(), "{text}");
        }
    }

    #[test]
    fn only_names_that_a_shell_can_export_pass_as_environment() {
        let one = |name: &str, value: &str| env(&BTreeMap::from([(name.into(), value.into())]));
        assert!(one("_A1", "two\nlines $x").is_ok());
        for name in ["", "1A", "A B", "A=B", "A;rm"] {
            assert!(one(name, "").is_err(), "{name}");
        }
        assert!(one("A", "\0").is_err());
        assert!(one("A", &"x".repeat(limits::ENV_BYTES)).is_err());
    }
}
