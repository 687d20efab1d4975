//! Presses keys, including those that the layout lacks.
//!
//! X sends key codes, so a missing character is put on a spare key for a moment. A program looks the
//! code up only when it gets round to the event; changing the key again before then types the wrong
//! character. So spare keys change in batches, and only after the program has caught up.

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use pols_channel::keys::Chord;
use tonic::Status;
use x11rb::connection::Connection;
use x11rb::protocol::xproto::{
    ConnectionExt, GetKeyboardMappingReply, KEY_PRESS_EVENT, KEY_RELEASE_EVENT, KeyButMask, Keycode,
};
use xkeysym::key;

use super::display::Display;
use super::focus;

/// Bounds what is still typed after the call is dropped.
const BATCH_CHORDS: usize = 500;
/// Past the function keys and the keypad, whose extra levels do not survive being written back.
const FIRST_SPARE: Keycode = 107;
const NO_SPARE_KEY: &str = "the keyboard layout has no key to spare";

#[derive(Clone, Copy)]
struct Key {
    code: Keycode,
    shifted: bool,
}

struct Keyboard<'a> {
    display: &'a Display,
    layout: HashMap<u32, Key>,
    spare: Vec<Keycode>,
    /// One bit for each key.
    down: [u8; 32],
    first_code: Keycode,
    original: GetKeyboardMappingReply,
    /// The highest key that has been changed so far.
    changed_up_to: Option<Keycode>,
}

pub fn press(display: &Display, chords: &[Chord]) -> Result<()> {
    let mut keyboard = Keyboard::read(display)?;
    // Caps Lock would invert the text, so it is lifted meanwhile, unless it is what is being pressed.
    let caps_lock = [key::Caps_Lock];
    let lifted = has_caps_lock(display)? && !chords.iter().any(|chord| *chord == caps_lock);
    let toggle =
        |keyboard: &Keyboard| if lifted { keyboard.chord(&caps_lock, &HashMap::new()) } else { Ok(()) };
    toggle(&keyboard)?;
    let pressed = keyboard.press_all(chords);
    toggle(&keyboard)?;
    keyboard.install(&keyboard.original.keysyms)?;
    display.sync()?;
    pressed
}

/// Only keys of the layout can stay down, since a spare one is soon given to another character.
pub fn set_down(display: &Display, chord: &[u32], down: bool) -> Result<()> {
    if chord.is_empty() {
        return Ok(());
    }
    let keyboard = Keyboard::read(display)?;
    ensure!(
        chord.iter().all(|keysym| keyboard.layout.contains_key(keysym)),
        Status::invalid_argument("only the keys of a US keyboard can be held down; type other characters")
    );
    let codes = keyboard.codes(chord, &HashMap::new());
    if down {
        codes.into_iter().try_for_each(|code| display.input(KEY_PRESS_EVENT, code))?;
    } else {
        codes.into_iter().rev().try_for_each(|code| display.input(KEY_RELEASE_EVENT, code))?;
    }
    display.sync()
}

/// The X server ignores this for a key that a viewer holds.
pub fn release_all(display: &Display) -> Result<()> {
    let keyboard = Keyboard::read(display)?;
    let mut down = (0..=Keycode::MAX).filter(|&code| keyboard.is_down(code));
    down.try_for_each(|code| display.input(KEY_RELEASE_EVENT, code))?;
    display.sync()
}

/// For keys that the VNC server is about to press. Gives the first of them spare keys, which they keep until there
/// are none left, and says how many those are.
pub fn provide(display: &Display, keysyms: &[u32]) -> Result<usize> {
    let keyboard = Keyboard::read(display)?;
    // A viewer sends capitals as such, and the lock would make capitals of the rest.
    if has_caps_lock(display)? {
        keyboard.chord(&[key::Caps_Lock], &HashMap::new())?;
    }
    let mut mapping = keyboard.original.keysyms.clone();
    let row = |code| keyboard.rows(code, code);
    let width = usize::from(keyboard.original.keysyms_per_keycode).max(1);
    let has_key = |mapping: &[u32], keysym| mapping.chunks(width).any(|row| row[0] == keysym);
    let mut free = Vec::from_iter(keyboard.spare.iter().copied().filter(|&code| mapping[row(code)][0] == 0));
    if free.is_empty() && !has_key(&mapping, keysyms[0]) {
        focus::wait_until_caught_up(display)?;
        free.extend(keyboard.spare.iter().filter(|&&code| !keyboard.is_down(code)));
        free.iter().for_each(|&code| mapping[row(code)].fill(0));
    }
    let mut unused = free.iter();
    let mut give_key = |&&keysym: &&u32| {
        has_key(&mapping, keysym)
            || unused
                .next()
                .inspect(|&&code| mapping[row(code)].iter_mut().take(2).for_each(|slot| *slot = keysym))
                .is_some()
    };
    let provided = keysyms.iter().take_while(|keysym| give_key(keysym)).count();
    ensure!(provided > 0, Status::failed_precondition(NO_SPARE_KEY));
    let mut changed = free.iter().filter(|&&code| mapping[row(code)] != keyboard.original.keysyms[row(code)]);
    if let Some(&first) = changed.next() {
        let last = changed.next_back().copied().unwrap_or(first);
        let rows = &mapping[keyboard.rows(first, last)];
        display.x.change_keyboard_mapping(last - first + 1, first, width as u8, rows)?;
        wait_until_noticed(display)?;
    }
    display.sync().map(|()| provided)
}

/// Whether it is a character or a dead key that a US keyboard lacks.
pub fn is_unusual(keysym: u32) -> bool {
    matches!(keysym, 0xa0..0xfd00 | key::dead_grave..=0xfe93 | 0x100_00a0..=0x110_ffff)
}

/// Chromium reads keys on one connection and looks them up through another, which must have heard of a change first.
fn wait_until_noticed(display: &Display) -> Result<()> {
    focus::wait_for_window_manager(display)?;
    focus::wait_until_caught_up(display)
}

fn has_caps_lock(display: &Display) -> Result<bool> {
    Ok(display.x.query_pointer(display.root)?.reply()?.mask.contains(KeyButMask::LOCK))
}

impl<'a> Keyboard<'a> {
    fn read(display: &'a Display) -> Result<Self> {
        let (first, last) = (display.x.setup().min_keycode, display.x.setup().max_keycode);
        let mapping = display.x.get_keyboard_mapping(first, last - first + 1)?.reply()?;
        let keys = (first..=last).zip(mapping.keysyms.chunks(mapping.keysyms_per_keycode.max(1).into()));
        // Keys that were empty hold the unusual characters that viewers have typed.
        let (spare, fixed): (Vec<_>, Vec<_>) =
            keys.partition(|(_, keysyms)| keysyms.iter().all(|&k| k == 0 || is_unusual(k)));
        let mut layout = HashMap::new();
        for (code, keysyms) in fixed {
            for (&keysym, shifted) in keysyms.iter().zip([false, true]) {
                layout.entry(keysym).or_insert(Key { code, shifted });
            }
        }
        let spare = spare.into_iter().map(|(code, _)| code).filter(|&code| code >= FIRST_SPARE).collect();
        let down = display.x.query_keymap()?.reply()?.keys;
        Ok(Self { display, layout, spare, down, first_code: first, original: mapping, changed_up_to: None })
    }

    fn press_all(&mut self, mut chords: &[Chord]) -> Result<()> {
        while !chords.is_empty() && !self.display.is_abandoned() {
            let (length, missing) = self.next_batch(chords);
            ensure!(length > 0, Status::failed_precondition(NO_SPARE_KEY));
            let borrowed = self.borrow(&missing)?;
            for chord in &chords[..length] {
                self.chord(chord, &borrowed)?;
            }
            focus::wait_until_caught_up(self.display)?;
            chords = &chords[length..];
        }
        Ok(())
    }

    /// How many chords fit the spare keys, which hold two keysyms each, and which keysyms they need.
    fn next_batch(&self, chords: &[Chord]) -> (usize, Vec<u32>) {
        let mut missing = Vec::new();
        let room = 2 * self.spare.len();
        let fits = |chord: &&Chord| {
            for keysym in chord.iter() {
                if !self.layout.contains_key(keysym) && !missing.contains(keysym) {
                    missing.push(*keysym);
                }
            }
            missing.len() <= room
        };
        let length = chords.iter().take(BATCH_CHORDS).take_while(fits).count();
        missing.truncate(room);
        (length, missing)
    }

    fn borrow(&mut self, keysyms: &[u32]) -> Result<HashMap<u32, Key>> {
        // Shift changes what a shortcut means, so it is used only when there are too few keys.
        let per_key = if keysyms.len() > self.spare.len() { 2 } else { 1 };
        let mut borrowed = HashMap::new();
        let mut mapping = self.original.keysyms.clone();
        for (keysyms, &code) in keysyms.chunks(per_key).zip(&self.spare) {
            let row = &mut mapping[self.rows(code, code)];
            row.fill(0);
            // Given a lone capital, X would put its small letter first.
            row.iter_mut()
                .zip([keysyms[0], keysyms[keysyms.len() - 1]])
                .for_each(|(slot, keysym)| *slot = keysym);
            borrowed.extend(
                keysyms.iter().zip([false, true]).map(|(&keysym, shifted)| (keysym, Key { code, shifted })),
            );
            self.changed_up_to = self.changed_up_to.max(Some(code));
        }
        if !borrowed.is_empty() {
            self.install(&mapping)?;
        }
        Ok(borrowed)
    }

    /// One request covers all the keys, since the window manager reloads its keyboard after each, and
    /// takes no clicks until it is through.
    fn install(&self, mapping: &[u32]) -> Result<()> {
        if let (Some(&first), Some(last)) = (self.spare.first(), self.changed_up_to) {
            let width = self.original.keysyms_per_keycode;
            self.display.x.change_keyboard_mapping(
                last - first + 1,
                first,
                width,
                &mapping[self.rows(first, last)],
            )?;
            wait_until_noticed(self.display)?;
        }
        Ok(())
    }

    fn rows(&self, first: Keycode, last: Keycode) -> Range<usize> {
        let width = usize::from(self.original.keysyms_per_keycode);
        usize::from(first - self.first_code) * width..(usize::from(last - self.first_code) + 1) * width
    }

    fn is_down(&self, code: Keycode) -> bool {
        self.down[usize::from(code / 8)] & (1 << (code % 8)) != 0
    }

    /// In the order in which they go down.
    fn codes(&self, chord: &[u32], borrowed: &HashMap<u32, Key>) -> Vec<Keycode> {
        let mut codes = Vec::new();
        for key in chord.iter().filter_map(|keysym| self.layout.get(keysym).or(borrowed.get(keysym))) {
            for key in self.layout.get(&key::Shift_L).filter(|_| key.shifted).into_iter().chain([key]) {
                if !codes.contains(&key.code) {
                    codes.push(key.code);
                }
            }
        }
        codes
    }

    fn chord(&self, chord: &[u32], borrowed: &HashMap<u32, Key>) -> Result<()> {
        let mut codes = self.codes(chord, borrowed);
        // A modifier that is being held stays down.
        let last = codes.last().copied();
        codes.retain(|&code| Some(code) == last || !self.is_down(code));
        codes.iter().try_for_each(|&code| self.display.input(KEY_PRESS_EVENT, code))?;
        codes.iter().rev().try_for_each(|&code| self.display.input(KEY_RELEASE_EVENT, code))
    }
}
