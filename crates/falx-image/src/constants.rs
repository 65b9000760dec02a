//! Constant data that holds its own addresses, and can be put anywhere.

use serde::{Deserialize, Serialize};

/// A block of constant data, for the runtime to put in memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Constants {
    /// Its contents, as they would be at address zero.
    pub bytes: Vec<u8>,
    /// What its address must be a multiple of, or zero if it is empty.
    pub alignment: usize,
    /// The offsets of the addresses in it.
    pub addresses: Vec<usize>,
}

impl Constants {
    /// Its contents when it is at `address`.
    pub fn relocated(&self, address: usize) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        for &offset in &self.addresses {
            if let Some(word) = bytes.get_mut(offset..).and_then(<[u8]>::first_chunk_mut) {
                *word = usize::from_le_bytes(*word)
                    .wrapping_add(address)
                    .to_le_bytes();
            }
        }
        bytes
    }
}
