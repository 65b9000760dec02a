//! Hashes and checksums. Most look for processor features first.

use std::hash::Hasher;

use rand::{Rng, RngExt};
use sha2::{Digest, Sha256};

use crate::same;

/// Calls `hash` on random bytes of a random length.
fn of_message<T>(rng: &mut impl Rng, hash: impl Fn(&[u8]) -> T) -> T {
    let mut bytes = [0; 300];
    rng.fill_bytes(&mut bytes);
    hash(&bytes[rng.random_range(0..=300)..])
}

#[test]
fn sha2() {
    same(|rng| of_message(rng, |bytes| <[u8; 32]>::from(Sha256::digest(bytes))));
}

#[test]
fn crc32fast() {
    same(|rng| of_message(rng, crc32fast::hash));
}

#[test]
fn xxhash_with_sse2() {
    same(|rng| of_message(rng, xxhash_rust::xxh3::xxh3_128));
}

#[test]
fn siphasher() {
    same(|rng| {
        let keyed = siphasher::sip::SipHasher24::new_with_keys(rng.random(), rng.random());
        of_message(rng, |bytes| {
            let mut hasher = keyed;
            hasher.write(bytes);
            hasher.finish()
        })
    });
}
