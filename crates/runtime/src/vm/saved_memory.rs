//! A paused machine's memory in a file. It holds the guest's secrets, so it is encrypted.
//!
//! The file is a random salt, and then pieces of `PIECE_BYTES` sealed with ChaCha20-Poly1305 under a key that
//! follows from the salt. A piece's nonce is its number. The last piece is shorter, so a cut file does not open.

use std::io::{Read, Write};

use anyhow::{Result, anyhow};
use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, MAX_TAG_LEN, NONCE_LEN, Nonce, UnboundKey},
    hkdf::{HKDF_SHA256, Salt},
    rand::{SystemRandom, generate},
};

use crate::MemoryKey;

const PIECE_BYTES: usize = 256 << 10;
const SALT_BYTES: usize = 32;

fn cipher(key: &MemoryKey, salt: &[u8]) -> Result<LessSafeKey> {
    let secret = Salt::new(HKDF_SHA256, salt).extract(&key.0);
    let material = secret.expand(&[], &CHACHA20_POLY1305).map_err(|_| anyhow!("cannot derive a key"))?;
    Ok(LessSafeKey::new(UnboundKey::from(material)))
}

fn nonce(number: u64) -> Nonce {
    let mut bytes = [0; NONCE_LEN];
    bytes[..8].copy_from_slice(&number.to_le_bytes());
    Nonce::assume_unique_for_key(bytes)
}

/// Shorter than `bytes` only at the end of `source`.
fn read_piece(source: &mut impl Read, bytes: usize, piece: &mut Vec<u8>) -> Result<usize> {
    piece.clear();
    Ok(source.take(bytes as u64).read_to_end(piece)?)
}

pub fn encrypt(key: &MemoryKey, mut plain: impl Read, mut file: impl Write) -> Result<()> {
    let salt =
        generate::<[u8; SALT_BYTES]>(&SystemRandom::new()).map_err(|_| anyhow!("there is no randomness"))?;
    let salt = salt.expose();
    file.write_all(&salt)?;
    let (cipher, mut piece) = (cipher(key, &salt)?, Vec::new());
    for number in 0.. {
        let is_last = read_piece(&mut plain, PIECE_BYTES, &mut piece)? < PIECE_BYTES;
        cipher
            .seal_in_place_append_tag(nonce(number), Aad::empty(), &mut piece)
            .map_err(|_| anyhow!("cannot encrypt"))?;
        file.write_all(&piece)?;
        if is_last {
            break;
        }
    }
    Ok(())
}

pub fn decrypt(key: &MemoryKey, mut file: impl Read, mut plain: impl Write) -> Result<()> {
    let mut salt = [0; SALT_BYTES];
    file.read_exact(&mut salt)?;
    let (cipher, mut piece) = (cipher(key, &salt)?, Vec::new());
    for number in 0.. {
        read_piece(&mut file, PIECE_BYTES + MAX_TAG_LEN, &mut piece)?;
        let opened = cipher
            .open_in_place(nonce(number), Aad::empty(), &mut piece)
            .map_err(|_| anyhow!("its saved memory is damaged, or state/signing.key was replaced"))?;
        plain.write_all(opened)?;
        if opened.len() < PIECE_BYTES {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn opened(key: u8, file: &[u8]) -> Option<Vec<u8>> {
        let mut plain = Vec::new();
        decrypt(&MemoryKey([key; 32]), file, &mut plain).ok().map(|()| plain)
    }

    #[test]
    fn it_opens_only_whole_in_order_and_under_its_own_key() {
        const SEALED_BYTES: usize = PIECE_BYTES + MAX_TAG_LEN;
        for length in [2 * PIECE_BYTES, 2 * PIECE_BYTES + 5] {
            let memory: Vec<u8> = b"marker".iter().copied().cycle().take(length).collect();
            let mut file = Vec::new();
            encrypt(&MemoryKey([1; 32]), &memory[..], &mut file).unwrap();
            assert!(!file.windows(6).any(|window| window == b"marker"));
            assert_eq!(opened(1, &file), Some(memory));
            assert_eq!(opened(2, &file), None);
            assert_eq!(opened(1, &file[..SALT_BYTES + 2 * SEALED_BYTES]), None);
            file[SALT_BYTES..SALT_BYTES + 2 * SEALED_BYTES].rotate_left(SEALED_BYTES);
            assert_eq!(opened(1, &file), None);
        }
    }
}
