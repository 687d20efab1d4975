//! Replaces credentials in text.

use std::{ops::Range, sync::Arc};

use aho_corasick::AhoCorasick;

use crate::{Credential, patterns};

/// The search looks for this much of each piece, which keeps it small, and then compares the rest.
const SEARCHED_BYTES: usize = 16;
const UNNAMED: &str = "[secret]";

#[derive(Clone, Default)]
pub struct Masks(Arc<Known>);

#[derive(Default)]
struct Known {
    /// Pieces of values in byte order, each with what is shown in its place. A terminal changes a value's
    /// line ends, so each line is a piece; a long line is several, which bounds what must be held back.
    pieces: Vec<(String, Arc<str>)>,
    search: Option<AhoCorasick>,
}

impl Masks {
    /// A shorter value is too likely to be ordinary text, and masking it would show what it is.
    pub const SHORTEST_BYTES: usize = 6;
    pub const LONGEST_BYTES: usize = 256;

    /// Where two have the same value, the first gives it its name.
    pub fn new(credentials: Vec<Credential>) -> Self {
        let mut pieces = Vec::new();
        for Credential { name, value } in &credentials {
            let label = Arc::<str>::from(format!("[secret:{name}]"));
            pieces.extend(pieces_of(value).map(|piece| (piece.to_owned(), label.clone())));
        }
        pieces.sort_by(|(one, _), (other, _)| one.cmp(other));
        pieces.dedup_by(|(later, _), (earlier, _)| later == earlier);
        let mut starts: Vec<_> =
            pieces.iter().map(|(piece, _)| &piece.as_bytes()[..piece.len().min(SEARCHED_BYTES)]).collect();
        starts.dedup();
        let search =
            (!starts.is_empty()).then(|| AhoCorasick::new(starts).expect("the limits keep it small"));
        Self(Arc::new(Known { pieces, search }))
    }

    pub fn knows(&self, value: &str) -> bool {
        pieces_of(value)
            .all(|wanted| self.pieces_starting(wanted.as_bytes()).any(|(piece, _)| piece == wanted))
    }

    /// Whether `text` holds any line of a known value.
    pub fn occur_in(&self, text: &str) -> bool {
        !self.known_spans(text).is_empty()
    }

    /// `text` with each known value replaced by its name, and without what else looks like a credential.
    pub fn apply(&self, text: &str) -> String {
        self.apply_to(text, 0..text.len())
    }

    /// The same for a part of `text`. A credential that the part's start or end would cut is masked too.
    pub fn apply_to(&self, text: &str, part: Range<usize>) -> String {
        let mut spans = self.known_spans(text);
        spans.extend(patterns::find(text).into_iter().map(|span| (span, UNNAMED)));
        // One value may hold another. The sort is stable, so a name wins over no name.
        spans.sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
        let (mut masked, mut done) = (String::with_capacity(part.len()), part.start);
        for (span, label) in spans.into_iter().take_while(|(span, _)| span.start < part.end) {
            if span.end > done {
                masked.extend([&text[done..span.start.max(done)], label]);
                done = span.end;
            }
        }
        masked + &text[done.min(part.end)..part.end]
    }

    /// The last place where `text` can be cut without parting a known value, or what may become a credential.
    pub fn safe_end(&self, text: &str) -> usize {
        let may_go_on = |start: &usize| {
            let rest = &text.as_bytes()[*start..];
            self.pieces_starting(rest).any(|(piece, _)| piece.len() > rest.len())
        };
        let mut end = (text.len().saturating_sub(Self::LONGEST_BYTES)..text.len())
            .find(may_go_on)
            .unwrap_or(text.len());
        end = end.min(patterns::unfinished(text).unwrap_or(end));
        let mut spans = self.known_spans(text);
        spans.sort_by_key(|(span, _)| std::cmp::Reverse(span.start));
        for (span, _) in spans {
            if span.start < end && end < span.end {
                end = span.start;
            }
        }
        end
    }

    fn known_spans(&self, text: &str) -> Vec<(Range<usize>, &str)> {
        let (bytes, mut spans) = (text.as_bytes(), Vec::new());
        for found in self.0.search.iter().flat_map(|search| search.find_overlapping_iter(bytes)) {
            let (start, candidates) = (found.start(), self.pieces_starting(&bytes[found.range()]));
            let whole = candidates.filter(|(piece, _)| bytes[start..].starts_with(piece.as_bytes()));
            spans.extend(whole.map(|(piece, label)| (start..start + piece.len(), &**label)));
        }
        spans
    }

    fn pieces_starting<'a>(&'a self, start: &[u8]) -> impl Iterator<Item = &'a (String, Arc<str>)> {
        let first = self.0.pieces.partition_point(|(piece, _)| piece.as_bytes() < start);
        self.0.pieces[first..].iter().take_while(move |(piece, _)| piece.as_bytes().starts_with(start))
    }

    /// From pairs of a name and a value.
    pub fn of(values: &[(&str, &str)]) -> Self {
        let credential =
            |(name, value): &(&str, &str)| Credential { name: (*name).into(), value: (*value).into() };
        Self::new(values.iter().map(credential).collect())
    }
}

fn pieces_of(value: &str) -> impl Iterator<Item = &str> {
    let whole = Some(value.trim()).filter(|whole| whole.len() <= Masks::LONGEST_BYTES);
    value
        .lines()
        .flat_map(|line| split(line.trim()))
        .chain(whole)
        .filter(|piece| piece.len() >= Masks::SHORTEST_BYTES)
}

/// No piece is much shorter than half of the longest, unless the line is.
fn split(mut line: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while line.len() > Masks::LONGEST_BYTES {
        let piece;
        (piece, line) = line.split_at(line.floor_char_boundary(Masks::LONGEST_BYTES / 2));
        pieces.push(piece);
    }
    pieces.push(line);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_that_holds_another_is_masked_whole() {
        let masks =
            Masks::of(&[("PASSWORD", "hunter22"), ("URL", "db://admin:hunter22@host\n"), ("DEBUG", "1")]);
        assert_eq!(
            masks.apply("psql db://admin:hunter22@host -1 hunter22"),
            "psql [secret:URL] -1 [secret:PASSWORD]"
        );
    }

    #[test]
    fn a_replaced_value_and_one_with_other_line_ends_stay_masked() {
        let masks = Masks::of(&[("PEM", "rotated"), ("PEM", "first line\nsecond line\n")]);
        assert_eq!(
            masks.apply("first line\r\nsecond line rotated"),
            "[secret:PEM]\r\n[secret:PEM] [secret:PEM]"
        );
    }

    #[test]
    fn a_name_is_not_masked_again_and_overlapping_values_leave_nothing() {
        let masks = Masks::of(&[("SECOND", "first1"), ("first1", "SECOND"), ("C", "CONDUCT")]);
        assert_eq!(masks.apply("first1 SECONDUCT."), "[secret:SECOND] [secret:first1][secret:C].");
    }
}
