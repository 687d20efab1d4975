//! Names for sandboxes whose makers gave none.

use pols_store::tokens;

const QUALITIES: [&str; 32] = [
    "amber", "bold", "brisk", "calm", "clear", "crisp", "deep", "eager", "early", "fair", "fleet", "fond",
    "gentle", "glad", "hardy", "keen", "light", "lucid", "mellow", "merry", "neat", "nimble", "plain",
    "quick", "quiet", "ready", "solid", "steady", "sunny", "swift", "tidy", "warm",
];
const PLACES: [&str; 32] = [
    "atoll", "basin", "bay", "bluff", "brook", "butte", "cape", "cliff", "cove", "creek", "delta", "dune",
    "fjord", "glade", "glen", "grove", "harbor", "heath", "inlet", "isle", "knoll", "lagoon", "marsh",
    "meadow", "mesa", "oasis", "peak", "reef", "ridge", "shore", "spring", "vale",
];

/// Such as `calm-fjord`, or `calm-fjord-4182` for an org that has used many.
pub(super) fn invent(numbered: bool) -> String {
    let [quality, place, high, low] = tokens::random();
    let name = format!("{}-{}", QUALITIES[usize::from(quality) % 32], PLACES[usize::from(place) % 32]);
    if numbered { format!("{name}-{}", u16::from_be_bytes([high, low])) } else { name }
}
