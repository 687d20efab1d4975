use pols_rfb::{Access, Proxy};
use proptest::prelude::*;

pub const SERVER_HANDSHAKE: &[u8] = b"RFB 003.008\n\x02\x02\x01\0\0\0\0";
pub const RGB888: [u8; 16] = [32, 24, 0, 1, 0, 255, 0, 255, 0, 255, 16, 8, 0, 0, 0, 0];
pub const RGB565: [u8; 16] = [16, 16, 0, 1, 0, 31, 0, 63, 0, 31, 11, 5, 0, 0, 0, 0];
pub const UPDATE_REQUEST: [u8; 10] = [3, 1, 0, 0, 0, 0, 7, 128, 4, 56];

/// A session just after ServerInit.
pub fn session(access: Access) -> Proxy {
    after_handshake(Proxy::new(access))
}

pub fn after_handshake(mut proxy: Proxy) -> Proxy {
    proxy.server_sent(SERVER_HANDSHAKE.into()).unwrap();
    proxy.viewer_sent(b"RFB 003.008\n\x01\x01").unwrap();
    let init = [&[7, 128, 4, 56][..], &RGB888, b"\0\0\0\x04pols"].concat();
    assert_eq!(proxy.server_sent(init.clone().into()).unwrap().to_viewer, init);
    proxy
}

pub fn set_pixel_format(format: [u8; 16]) -> Vec<u8> {
    [&[0; 4][..], &format].concat()
}

pub fn bytes(length: impl Into<prop::collection::SizeRange>) -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(any::<u8>(), length)
}

pub fn piece_sizes() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop_oneof![1..4usize, 1..500usize], 1..8)
}

pub fn pieces<'a>(mut data: &'a [u8], sizes: &'a [usize]) -> impl Iterator<Item = &'a [u8]> {
    sizes
        .iter()
        .cycle()
        .map_while(move |&size| data.split_off(..size.min(data.len())).filter(|piece| !piece.is_empty()))
}
