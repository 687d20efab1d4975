//! A file's name is any bytes, and JSON holds only text. Each byte that is not UTF-8 is written as the private-use
//! character U+10FF00 plus its value, so that a listed path leads back to its file.

const BASE: u32 = 0x10_FF00;

/// The byte that `character` stands for, if it is one of these.
fn escaped_byte(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(BASE)?).ok().filter(|byte| !byte.is_ascii())
}

pub fn encode(name: &[u8]) -> String {
    let escape = |byte: &u8| char::from_u32(BASE + u32::from(*byte));
    let mut text = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            match escaped_byte(character) {
                Some(_) => text.extend(character.to_string().as_bytes().iter().filter_map(escape)),
                None => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().filter_map(escape));
    }
    text
}

/// Text that `encode` would never give is taken as it is, so that no plain name has a second spelling.
pub fn decode(text: &str) -> Vec<u8> {
    let mut name = Vec::with_capacity(text.len());
    for character in text.chars() {
        match escaped_byte(character) {
            Some(byte) => name.push(byte),
            None => name.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    if encode(&name) == text { name } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_comes_back_whole_and_utf8_is_left_alone() {
        for name in [&b"caf\xe9"[..], b"\xff/\xc3", "\u{10ffe9}".as_bytes(), "é\u{fffd}".as_bytes()] {
            assert_eq!(decode(&encode(name)), name);
        }
        assert_eq!(encode("größe".as_bytes()), "größe");
    }

    #[test]
    fn escapes_cannot_spell_a_plain_name() {
        let disguised = "\u{10ffc3}\u{10ffa9}";
        assert_eq!(decode(disguised), disguised.as_bytes());
    }
}
