//! A mirror's header, and the tables through which a kernel finds each page.

use std::mem::offset_of;
use std::ops::Range;

use falx_image::mirror::{self, Context, Header, PAGE, TABLE_PAGES};
use rustc_hash::FxHashMap;

use super::link::Link;
use crate::Result;
use crate::backend::Memory;

const WORD: usize = size_of::<usize>();

pub(super) struct Tables {
    header: Memory,
    /// What the header has.
    context: Context,
    /// By their index in the header.
    tables: FxHashMap<usize, Table>,
}

/// One table on the device, and what it is to hold.
struct Table {
    memory: Memory,
    offsets: Vec<usize>,
    records: Vec<usize>,
    /// The entries that may differ from the device's.
    changed: Option<Range<usize>>,
}

impl Tables {
    pub fn new(link: &Link) -> Result<Self> {
        Ok(Self {
            header: link.zeroed(size_of::<Header>())?,
            context: Context::default(),
            tables: FxHashMap::default(),
        })
    }

    /// The header's address on the device.
    pub fn header(&self) -> usize {
        self.header.address()
    }

    /// What a kernel adds to the header's address to get `address`.
    pub fn place(&self, address: usize) -> usize {
        address.wrapping_sub(self.header())
    }

    /// Makes the tables for the pages with these numbers.
    pub fn cover(&mut self, link: &Link, numbers: &Range<usize>) -> Result<()> {
        for index in numbers.start / TABLE_PAGES..numbers.end.div_ceil(TABLE_PAGES) {
            if self.tables.contains_key(&index) {
                continue;
            }
            let table = Table {
                memory: link.zeroed(size_of::<mirror::Table>())?,
                offsets: vec![0; TABLE_PAGES],
                records: vec![0; TABLE_PAGES],
                changed: None,
            };
            let entry = self.header() + offset_of!(Header, tables) + index * WORD;
            link.write_slice(entry, &[self.place(table.memory.address())])?;
            self.tables.insert(index, table);
        }
        Ok(())
    }

    /// Says that the pages with these numbers, which are covered, lie from `address` on.
    pub fn set_pages(&mut self, numbers: Range<usize>, address: usize) {
        let offset = address.wrapping_sub(numbers.start * PAGE);
        let mut first = numbers.start;
        while first < numbers.end {
            let count = (numbers.end - first).min(TABLE_PAGES - first % TABLE_PAGES);
            let (table, entries) = self.change(first, count);
            table.offsets[entries].fill(offset);
            first += count;
        }
    }

    /// Says where a page's record is.
    pub fn set_record(&mut self, number: usize, address: usize) {
        let place = self.place(address);
        let (table, entries) = self.change(number, 1);
        table.records[entries.start] = place;
    }

    /// Says that the mirror no longer has a page.
    pub fn remove(&mut self, number: usize) {
        let (table, entries) = self.change(number, 1);
        (table.offsets[entries.start], table.records[entries.start]) = (0, 0);
    }

    fn change(&mut self, number: usize, count: usize) -> (&mut Table, Range<usize>) {
        let table = self.tables.get_mut(&(number / TABLE_PAGES));
        let table = table.expect("a page is covered before it is placed");
        let entries = number % TABLE_PAGES..number % TABLE_PAGES + count;
        let changed = table.changed.get_or_insert(entries.clone());
        *changed = changed.start.min(entries.start)..changed.end.max(entries.end);
        (table, entries)
    }

    /// Brings the device's tables up to date, for a launch with this context.
    pub fn flush(&mut self, link: &Link, context: Context) -> Result<()> {
        for table in self.tables.values_mut() {
            let Some(changed) = table.changed.clone() else {
                continue;
            };
            for (column, entries) in [
                (offset_of!(mirror::Table, offsets), &table.offsets),
                (offset_of!(mirror::Table, records), &table.records),
            ] {
                let address = table.memory.address() + column + changed.start * WORD;
                link.write_slice(address, &entries[changed.clone()])?;
            }
            table.changed = None;
        }
        if context != self.context {
            link.write_slice(self.header() + offset_of!(Header, context), &[context])?;
            self.context = context;
        }
        Ok(())
    }
}
