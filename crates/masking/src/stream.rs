//! Masks text that arrives in pieces, as what is typed into a terminal does.

use crate::Masks;

/// Of what is already shown, so that a value is still known by the name before it.
const CONTEXT_BYTES: usize = 512;
/// Only output that looks like a secret's start without end gets this far.
const MAX_HELD_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct MaskedStream {
    text: String,
    shown_bytes: usize,
}

impl MaskedStream {
    /// What can be shown now. An end that may become a credential waits for the next piece.
    pub fn push(&mut self, piece: &str, masks: &Masks, is_last: bool) -> String {
        self.text.push_str(piece);
        let safe = masks.safe_end(&self.text).max(self.shown_bytes);
        let end = if is_last || self.text.len() - safe > MAX_HELD_BYTES { self.text.len() } else { safe };
        let shown = if end > self.shown_bytes {
            masks.apply_to(&self.text, self.shown_bytes..end)
        } else {
            String::new()
        };
        let forgotten = self.text.floor_char_boundary(end.saturating_sub(CONTEXT_BYTES));
        self.text.drain(..forgotten);
        self.shown_bytes = end - forgotten;
        shown
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn in_pieces(text: &str, sizes: &[usize], masks: &Masks) -> String {
        let (mut rest, mut stream, mut shown) = (text, MaskedStream::default(), String::new());
        for size in sizes.iter().cycle().take(text.len()) {
            let piece;
            (piece, rest) = rest.split_at(rest.ceil_char_boundary(*size));
            shown += &stream.push(piece, masks, false);
        }
        shown
    }

    #[test]
    fn a_credential_that_is_typed_key_by_key_is_masked_and_a_prompt_is_not_held_back() {
        for (typed, shown) in [
            ("$ export DB_PASSWORD=hunter22x\r\n$ ", "$ export DB_PASSWORD=[secret]\r\n$ "),
            (
                "git clone https://robot:hunter22x@example.com\r\n",
                "git clone https://robot:[secret]@example.com\r\n",
            ),
            ("login --token hunter22x\r\nPassword: ", "login --token [secret]\r\nPassword: "),
            ("curl http://localhost:3000/ KEY=1 é", "curl http://localhost:3000/ KEY=1 é"),
        ] {
            assert_eq!(in_pieces(typed, &[1], &Masks::default()), shown);
        }
    }

    proptest! {
        #[test]
        fn a_value_is_masked_however_a_stream_splits_it(value in "[Aé]{6,8}|[A-Zé]{300,400}", sizes in prop::collection::vec(1..40_usize, 1..9)) {
            let shown = in_pieces(&format!("1 {value} 2 {value}."), &sizes, &Masks::of(&[("k", &value)]));
            prop_assert_eq!(shown.replace("[secret:k]", ""), "1  2 .");
        }
    }
}
