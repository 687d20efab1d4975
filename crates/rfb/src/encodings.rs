//! Which encodings a viewer may ask for.

use crate::Access;

pub const RAW: i32 = 0;
pub const COPY_RECT: i32 = 1;
pub const TIGHT: i32 = 7;
pub const ZRLE: i32 = 16;
pub const DESKTOP_SIZE: i32 = -223;
pub const LAST_RECT: i32 = -224;
pub const CURSOR: i32 = -239;
pub const DESKTOP_NAME: i32 = -307;
pub const VMWARE_CURSOR: i32 = 0x574d_5664;
pub const QEMU_KEYS: i32 = -258;
pub const LED_STATE: i32 = -261;
/// pols's own, which spells "pols". The rectangle has a length, a byte that is 1 for a keyframe, and H.264 of the
/// whole screen, of which only the rectangle is to be drawn.
pub const VIDEO: i32 = 0x706f_6c73;
const EXTENDED_CLIPBOARD: i32 = 0xc0a1_e5ce_u32 as i32;
const COMPRESSION_LEVEL_6: i32 = -250;
const QEMU_AUDIO: i32 = -259;
const EXTENDED_DESKTOP_SIZE: i32 = -308;
const XVP: i32 = -309;
pub const FENCE: i32 = -312;
pub const CONTINUOUS_UPDATES: i32 = -313;
/// Would change the length of pointer events.
const EXTENDED_MOUSE_BUTTONS: i32 = -316;

/// Those of a whole SetEncodings message.
pub fn parse(message: &[u8]) -> Vec<i32> {
    message[4..].as_chunks().0.iter().copied().map(i32::from_be_bytes).collect()
}

pub fn write(encodings: impl Iterator<Item = i32> + Clone, output: &mut Vec<u8>) {
    output.extend([2, 0]);
    output.extend((encodings.clone().count() as u16).to_be_bytes());
    output.extend(encodings.flat_map(i32::to_be_bytes));
}

/// Where the server's stream `is_framed`, the viewer gets nothing that the server filter cannot frame.
pub fn is_allowed(encoding: i32, access: Access, is_framed: bool) -> bool {
    match encoding {
        RAW | COPY_RECT | TIGHT | ZRLE | CURSOR | VMWARE_CURSOR => true,
        DESKTOP_SIZE | DESKTOP_NAME | LAST_RECT | FENCE | CONTINUOUS_UPDATES => true,
        // The hint for compression.
        -256..=-247 => true,
        _ if allows_jpeg(encoding) => true,
        // Without these a viewer knows better than to send messages that would be dropped.
        QEMU_AUDIO | EXTENDED_DESKTOP_SIZE | XVP | EXTENDED_MOUSE_BUTTONS | VIDEO => false,
        EXTENDED_CLIPBOARD | LED_STATE | QEMU_KEYS => access == Access::Control,
        _ => !is_framed,
    }
}

/// The server takes the first that it knows. ZRLE at this level needs about half of Tight's bytes for a page of text.
pub fn lossless(all: &[i32]) -> Vec<i32> {
    let first = all.contains(&ZRLE).then_some([ZRLE, COMPRESSION_LEVEL_6]).into_iter().flatten();
    first.chain(all.iter().copied().filter(|&one| one != ZRLE && !allows_jpeg(one))).collect()
}

/// The hints for quality, fine quality and subsampling. Without any, Tight is exact.
fn allows_jpeg(encoding: i32) -> bool {
    matches!(encoding, -32..=-23 | -512..=-412 | -768..=-763)
}
