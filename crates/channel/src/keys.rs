//! Turns text and key names into X keysyms, refusing all of it before any is pressed.

use tonic::Status;
use xkeysym::{Keysym, key};

type Result<T> = std::result::Result<T, Status>;

const MAX_CHARACTERS: usize = 10_000;
const MAX_CHORDS: usize = 1000;
const MAX_CHORD_KEYS: usize = 6;
/// A status travels in a header of limited size.
const MAX_QUOTED_CHARACTERS: usize = 80;

const ALIASES: [(&[&str], u32); 15] = [
    // What Cmd does on a Mac, Ctrl does here.
    (&["ctrl", "control", "cmd", "command"], key::Control_L),
    (&["alt", "option"], key::Alt_L),
    (&["shift"], key::Shift_L),
    (&["super", "meta", "win", "windows"], key::Super_L),
    (&["enter"], key::Return),
    (&["esc"], key::Escape),
    (&["del"], key::Delete),
    (&["ins"], key::Insert),
    (&["capslock"], key::Caps_Lock),
    (&["page_up", "pageup", "pgup"], key::Prior),
    (&["page_down", "pagedown", "pgdn"], key::Next),
    (&["arrowup"], key::Up),
    (&["arrowdown"], key::Down),
    (&["arrowleft"], key::Left),
    (&["arrowright"], key::Right),
];

/// Keysyms that go down in order and come up in reverse.
pub type Chord = Vec<u32>;

pub fn for_text(text: &str) -> Result<Vec<Chord>> {
    if text.chars().count() > MAX_CHARACTERS {
        return Err(Status::invalid_argument("the text is longer than 10,000 characters; type it in parts"));
    }
    let chord = |character| match character {
        '\n' | '\r' => Ok(vec![key::Return]),
        '\t' => Ok(vec![key::Tab]),
        _ if !character.is_control() => Ok(vec![keysym_of(character)]),
        _ => Err(Status::invalid_argument(format!(
            "the text holds the control character {character:?}; press it as a key instead"
        ))),
    };
    text.replace("\r\n", "\n").chars().map(chord).collect()
}

pub fn for_names(names: &str) -> Result<Vec<Chord>> {
    if !(1..=MAX_CHORDS).contains(&names.split_whitespace().count()) {
        return Err(Status::invalid_argument(format!(
            "give from 1 to {MAX_CHORDS} keys, such as Return or ctrl+l"
        )));
    }
    let words: Vec<&str> = names.split_whitespace().collect();
    let chords: Vec<Chord> = words.iter().copied().map(parse_chord).collect::<Result<_>>()?;
    // A modifier is let go before the next key, so "ctrl a" would type a letter. Two taps of one are a shortcut.
    let is_split = |pair: &[Chord]| {
        pair[0].iter().all(|&key| Keysym::new(key).is_modifier_key() && !is_lock(key)) && pair[0] != pair[1]
    };
    match chords.windows(2).position(is_split) {
        Some(at) => Err(Status::invalid_argument(format!(
            "{} would be let go before {} is pressed; join keys that go down together with + and no space, as in ctrl+a",
            quoted(words[at]),
            quoted(words[at + 1])
        ))),
        None => Ok(chords),
    }
}

/// Keys that are held down together.
pub fn for_chord(name: &str) -> Result<Chord> {
    match <[Chord; 1]>::try_from(for_names(name)?) {
        Ok([chord]) => Ok(chord),
        Err(_) => Err(Status::invalid_argument("join the keys to hold with +, as in ctrl+shift")),
    }
}

fn is_lock(keysym: u32) -> bool {
    [key::Caps_Lock, key::Num_Lock].contains(&keysym)
}

fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(MAX_QUOTED_CHARACTERS).collect::<String>())
}

fn parse_chord(chord: &str) -> Result<Chord> {
    let spelled = chord.strip_suffix("++").map_or(chord.into(), |modifiers| format!("{modifiers}+plus"));
    let names: Vec<_> = if chord == "+" { vec![chord] } else { spelled.split('+').collect() };
    let keysym = |name: &&str| match name.parse::<char>() {
        // "ctrl+L" is how shortcuts are written; it does not ask for Shift.
        Ok(character) if names.len() > 1 => Some(keysym_of(character.to_ascii_lowercase())),
        Ok(character) => Some(keysym_of(character)),
        Err(_) => by_name(name),
    };
    let is_plausible = names.len() <= MAX_CHORD_KEYS && !chord.contains(char::is_control);
    is_plausible.then(|| names.iter().map(keysym).collect()).flatten().ok_or_else(|| {
        Status::invalid_argument(format!(
            "{} is not a key; use X names joined by +, such as Return, Page_Down, F5 or ctrl+shift+t",
            quoted(chord)
        ))
    })
}

fn by_name(name: &str) -> Option<u32> {
    let lowercase = name.to_ascii_lowercase();
    let alias = ALIASES.iter().find(|(names, _)| names.contains(&&*lowercase)).map(|&(_, keysym)| keysym);
    let search = |matches: fn(&str, &str) -> bool| {
        // Function keys and Latin-1 first, as the likeliest.
        (0xfe00..=0xffff).chain(0x20..0x2100).find(|&keysym| {
            Keysym::new(keysym)
                .name()
                .and_then(|known| known.strip_prefix("XK_"))
                .is_some_and(|known| matches(known, name))
        })
    };
    alias.or_else(|| search(|known, name| known == name)).or_else(|| search(str::eq_ignore_ascii_case))
}

fn keysym_of(character: char) -> u32 {
    match u32::from(character) {
        latin_1 @ ..0x100 => latin_1,
        code_point => 0x100_0000 | code_point,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_understood_as_people_and_agents_write_them() {
        let chords = for_names("Ctrl+L ctrl++ + A esc backspace Page_Down F11 alt+é Eacute").unwrap();
        let expected: [&[u32]; 10] = [
            &[key::Control_L, key::l],
            &[key::Control_L, key::plus],
            &[key::plus],
            &[key::A],
            &[key::Escape],
            &[key::BackSpace],
            &[key::Next],
            &[key::F11],
            &[key::Alt_L, key::eacute],
            &[key::Eacute],
        ];
        assert_eq!(chords, expected);
        for bad in ["", "ctrl+", "Return Retrun", "ctrl-l", "a+b+c+d+e+f+g", "\0"] {
            assert!(for_names(bad).is_err(), "{bad:?}");
        }
    }

    #[test]
    fn a_near_miss_does_what_was_meant_or_is_refused() {
        for split in ["CTRL A", "ctrl + a", "ctrl+shift t", "Alt F4", "Escape ctrl shift t", "Page Down"] {
            assert!(for_names(split).is_err(), "{split}");
        }
        assert!(for_names("CTRL A").unwrap_err().message().contains("ctrl+a"));
        for same in ["cmd+a", "CTRL+A", "Control+a", "Command+A"] {
            assert_eq!(for_names(same).unwrap(), [[key::Control_L, key::a]]);
        }
        for meant in ["shift shift", "a alt", "Caps_Lock a"] {
            assert_eq!(for_names(meant).unwrap().len(), 2);
        }
    }

    #[test]
    fn text_is_counted_in_characters_and_each_line_ends_once() {
        assert_eq!(for_text("-\r\n\tČ").unwrap(), [[key::minus], [key::Return], [key::Tab], [0x100_010c]]);
        assert!(for_text(&"界".repeat(10_000)).is_ok());
        assert!(for_text(&"a".repeat(10_001)).is_err() && for_text("a\x1b").is_err());
    }
}
