//! The buffers that hold blocks' bytes.

use std::ops::Range;

use crate::api::bytes::Byte;
use crate::{Buffer, Result};

/// Indexes a heap's stores.
pub(super) type StoreId = u32;

/// A log is applied when it has this many writes, or this many bytes.
const LOG_WRITES: usize = 256;
const LOG_BYTES: usize = 16 << 10;
/// Up to this many writes are made one by one, so that the bytes between them stay on their device.
const SEPARATE_WRITES: usize = 8;

/// One buffer, with one large block or many small ones.
///
/// Handles, commands and recordings that reach a block may outlive it. So a store never puts a new
/// block on bytes that have been used while any of those exist, and each of them keeps seeing the
/// block, and the type, that it was made for.
pub(super) struct Store {
    buffer: Buffer<Byte>,
    pub role: Role,
    /// Whether its blocks are plain. The others never share a store with those, so a kernel that
    /// fails while it scatters spoils none of them.
    pub plain: bool,
    /// The bytes of its live blocks, with their padding.
    pub live: usize,
    /// No block has ever been past this offset.
    pub used: usize,
    /// Whether all its bytes are known to be zero.
    blank: bool,
    /// The first contents of new blocks, since a host accessor costs more than the rest of `malloc`.
    /// A write is its range, and where its bytes start in `logged` unless they are zeros.
    log: Vec<(Range<usize>, Option<usize>)>,
    logged: Vec<Byte>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Has the small blocks that start in this zone, laid out as their addresses are.
    Zone(u64),
    /// Has small blocks one after another: those that were compacted, or whose place was in use.
    Packed,
    /// Is one large block.
    Large,
    /// Is one block of the program's own buffer, which other blocks may overlap.
    Registered,
}

impl Store {
    /// A store of zeros, which takes no memory yet.
    pub fn new(size: usize, role: Role, plain: bool) -> Result<Self> {
        Ok(Self {
            blank: true,
            ..Self::over(Buffer::zeroed(size)?, role, plain)
        })
    }

    pub fn over(buffer: Buffer<Byte>, role: Role, plain: bool) -> Self {
        Self {
            buffer,
            role,
            plain,
            live: 0,
            used: 0,
            blank: false,
            log: Vec::new(),
            logged: Vec::new(),
        }
    }

    /// The buffer, to ask about. Its contents are reached through [`Self::expose`].
    pub fn buffer(&self) -> &Buffer<Byte> {
        &self.buffer
    }

    /// Whether a new block may start at `offset`, given that no live block is in its way.
    pub fn accepts(&self, offset: usize) -> bool {
        offset >= self.used || !self.buffer.is_shared()
    }

    /// Readies the bytes of a new block that it [accepts](Self::accepts), with `contents` or zeros.
    pub fn prepare(&mut self, bytes: Range<usize>, contents: Option<&[Byte]>) -> Result<()> {
        if self.log.len() >= LOG_WRITES || self.logged.len() >= LOG_BYTES {
            self.apply_log()?;
        }
        match contents {
            Some(contents) if contents.len() > LOG_BYTES => {
                let part = self.expose()?.sub_buffer(bytes)?;
                part.host_replace()?.copy_from_slice(contents);
            }
            Some(contents) => {
                self.blank = false;
                self.log.push((bytes, Some(self.logged.len())));
                self.logged.extend_from_slice(contents);
            }
            None if self.blank || bytes.start >= self.used => {}
            None => self.log.push((bytes, None)),
        }
        Ok(())
    }

    /// The buffer, with every block's contents in it.
    pub fn expose(&mut self) -> Result<&Buffer<Byte>> {
        self.blank = false;
        if !self.log.is_empty() {
            self.apply_log()?;
            (self.log, self.logged) = Default::default();
        }
        Ok(&self.buffer)
    }

    /// This waits for no command. Either nothing has reached the store since a write was logged, or
    /// all the writes lie past what anything has been given.
    fn apply_log(&mut self) -> Result<()> {
        let write = |target: &mut [Byte], source: Option<usize>| match source {
            Some(start) => target.copy_from_slice(&self.logged[start..start + target.len()]),
            None => target.fill(Byte::new(0)),
        };
        let ranges = self.log.iter().map(|(bytes, _)| bytes.clone());
        let Some(hull) = ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else {
            return Ok(());
        };
        let all = self.buffer.sub_buffer(hull.clone())?;
        if self.log.len() <= SEPARATE_WRITES || all.holds_failure() {
            for (bytes, source) in &self.log {
                let part = self.buffer.sub_buffer(bytes.clone())?;
                write(&mut part.host_replace()?, *source);
            }
        } else {
            let mut all = all.host_write()?;
            for (bytes, source) in &self.log {
                write(&mut all[bytes.start - hull.start..][..bytes.len()], *source);
            }
        }
        self.log.clear();
        self.logged.clear();
        Ok(())
    }
}
