//! What a terminal shows, kept so that any viewer can be brought up to date.

use avt::Terminal;
use avt::ansi::{EdScope, Function};

use super::modes::Modes;
use super::scanner::{Scanner, Token};
use super::stand_ins::StandIns;
use super::{queries, replay};
use crate::process::Size;

const SCROLLBACK_ROWS: usize = 2000;

pub struct Screen {
    scanner: Scanner,
    terminal: Terminal,
    modes: Modes,
    stand_ins: StandIns,
    size: Size,
}

#[derive(Default)]
pub struct Drawn {
    pub for_viewers: String,
    /// For the program.
    pub answers: String,
}

impl Screen {
    pub fn new(size: Size) -> Self {
        let terminal = blank(size);
        Self {
            scanner: Scanner::default(),
            terminal,
            modes: Modes::default(),
            stand_ins: StandIns::default(),
            size,
        }
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn resize(&mut self, size: Size) {
        self.terminal.resize(size.cols.into(), size.rows.into());
        self.size = size;
    }

    pub fn feed(&mut self, data: &[u8]) -> Drawn {
        let Self { scanner, terminal, modes, stand_ins, size } = self;
        let mut drawn = Drawn::default();
        scanner.scan(data, |token| {
            if let Some(answer) = queries::answer(token, terminal, modes) {
                drawn.answers += &answer;
                return;
            }
            modes.observe(token);
            stand_ins.observe(token);
            drawn.for_viewers += token.raw();
            match token {
                Token::Text(text) => terminal.feed(&*stand_ins.pack(text)),
                // xterm.js erases where avt would scroll away, and can clear the scrollback.
                Token::Csi(csi) if csi.action == "J" && csi.first() == 2 => {
                    terminal.execute([Function::Ed(EdScope::Above), Function::Ed(EdScope::Below)]);
                }
                Token::Csi(csi) if csi.action == "J" && csi.first() == 3 => drop_scrollback(terminal, *size),
                Token::Csi(_) | Token::Escape(_) => terminal.feed(token.raw()),
                Token::Osc { .. } | Token::Dcs(_) => {}
            }
        });
        drawn
    }

    /// The rows that have any text.
    pub fn text(&self) -> Vec<String> {
        let rows = self.terminal.screen().all_rows().map(|row| {
            let mut text = String::new();
            row.text().chars().for_each(|character| self.stand_ins.unpack(character, &mut text));
            text.trim().to_owned()
        });
        rows.filter(|row| !row.is_empty()).collect()
    }

    /// Brings a freshly reset emulator of the same size to this state.
    pub fn replay(&self, scrollback_bytes: usize) -> String {
        let mut output = replay::replay(&self.terminal, &self.stand_ins, scrollback_bytes);
        self.modes.replay(&mut output);
        output
    }
}

fn blank(size: Size) -> Terminal {
    Terminal::with_scrollback(size.cols.into(), size.rows.into(), Some(SCROLLBACK_ROWS))
        .expect("a Size is never zero")
}

fn drop_scrollback(terminal: &mut Terminal, size: Size) {
    if terminal.screen().all_rows().nth(size.rows.into()).is_some() {
        let visible = terminal.dump();
        *terminal = blank(size);
        terminal.feed(visible.as_str());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Pieces that combine into sequences far more often than random bytes do.
    fn output() -> impl Strategy<Value = Vec<u8>> {
        let pieces = "\x1b \x1b[ \x1b[? \x1b] \x1bP \x1b\\ \x07 \x18 ; : ? $ 0 1 2 3 6 7 11 999 1049 a b c h l m n r H J L S \
                      W \r \n \t \x0e é 界 \u{301} \u{9b} \u{9c} \u{10fffd}";
        let piece = prop::sample::select(pieces.split(' ').chain([" "]).collect::<Vec<_>>());
        let piece = prop_oneof![9 => piece.prop_map(Vec::from), 1 => any::<u8>().prop_map(|byte| vec![byte])];
        prop::collection::vec(piece, 0..120).prop_map(|pieces| pieces.concat())
    }

    fn size() -> impl Strategy<Value = Size> {
        (2..12u16, 1..6u16).prop_map(|(cols, rows)| Size { cols, rows })
    }

    #[test]
    fn its_text_has_styled_spaces_and_combining_marks_as_they_were_printed() {
        let mut screen = Screen::new(Size { cols: 20, rows: 4 });
        screen.feed("\x1b[31m  no cafe\u{301} \r\n   \r\n界 two".as_bytes());
        assert_eq!(screen.text(), ["no cafe\u{301}", "界 two"]);
    }

    proptest! {
        #[test]
        fn what_viewers_get_does_not_depend_on_how_output_is_split(output in output(), size in size(), step in 1..9usize) {
            let whole = Screen::new(size).feed(&output);
            let mut screen = Screen::new(size);
            let split: String = output.chunks(step).map(|piece| screen.feed(piece).for_viewers).collect();
            prop_assert_eq!(whole.for_viewers, split);
        }

        #[test]
        fn neither_output_nor_a_replay_ever_asks_a_viewer_anything(output in output(), sizes in [size(), size()]) {
            let mut screen = Screen::new(sizes[0]);
            let live = screen.feed(&output).for_viewers;
            screen.resize(sizes[1]);
            for stream in [live, screen.replay(1000)] {
                prop_assert_eq!(Screen::new(sizes[0]).feed(stream.as_bytes()).answers, "");
            }
        }
    }
}
