//! What a mirror holds, and how that changes around a launch.

use std::collections::VecDeque;
use std::ops::Range;

use falx_heap::trace::Trace;
use falx_image::mirror::{Context, PAGE};
use falx_image::symbols::Symbols;
use rustc_hash::FxHashMap;

use super::arena::Arena;
use super::counts::{Changes, Ledger};
use super::holding::Holding;
use super::link::Link;
use super::pages::{Dirt, Pages};
use super::{Guest, Guests, Phases, Program, Role};
use crate::Result;
use crate::backend::Call;

/// How many of the replicas that one has inherited from are remembered.
const REMEMBERED: usize = 16;

pub(super) struct Contents {
    link: Link,
    symbols: &'static Symbols,
    pages: Pages,
    arena: Option<Arena>,
    ledger: Option<Ledger>,
    /// By the value's id.
    replicas: FxHashMap<u64, Replica>,
    /// The executable's constants, under zero, and each kernel's, under their address.
    constants: FxHashMap<usize, Holding>,
    /// The captures and statics of the latest launch. They may change at any time, so each launch has to
    /// trace them.
    passing: Holding,
    /// The last stamp that was given out.
    stamp: u64,
    /// How often pages have been marked as clean.
    cleanings: u64,
    /// How often the arena has come home.
    settlements: u64,
}

/// The device's copy of one value.
#[derive(Default)]
struct Replica {
    holding: Holding,
    /// The value's own, as of the copy.
    version: u64,
    visits: u64,
    /// Changes whenever the holding does.
    stamp: u64,
    /// The stamps of what it has lately inherited, each with whether that was being written.
    inherited: VecDeque<(u64, bool)>,
    /// Its stamp, the count of cleanings and the dirt, as of when its pages were last soiled.
    soiled: Option<(u64, u64, Dirt)>,
    /// The count of settlements as of when it could last be given new blocks of the arena.
    grown: Option<u64>,
}

impl Contents {
    pub fn new(link: Link, symbols: &'static Symbols) -> Result<Self> {
        Ok(Self {
            pages: Pages::new(&link)?,
            link,
            symbols,
            arena: None,
            ledger: None,
            replicas: FxHashMap::default(),
            constants: FxHashMap::default(),
            passing: Holding::default(),
            stamp: 0,
            cleanings: 0,
            settlements: 0,
        })
    }

    /// Brings over all that a launch can reach, and gives `call` the mirror.
    pub fn prepare(
        &mut self,
        program: &Program,
        call: &mut Call,
        guests: &Guests,
        phases: &mut Phases,
    ) -> Result<()> {
        // A kernel may lock and count what the host has not adopted, and a reader must change nothing.
        let is_open = |it: &Guest| {
            let replica = self.replicas.get(&it.value.id);
            !it.writes() && replica.is_some_and(|it| it.grown == Some(self.settlements))
        };
        if (program.mirrored.uses_atomics || program.mirrored.counts)
            && guests.0.iter().any(is_open)
        {
            phases.time("way home for the command", || self.bring_arena_home())?;
        }
        self.bring_constants(program, phases)?;
        for guest in &guests.0 {
            self.counting(guest, |this| this.bring_value(program, guest, phases))?;
        }
        self.bring_passing(program, call, guests, phases)?;
        let mut counts = 0;
        if program.mirrored.counts {
            let values = guests
                .0
                .iter()
                .map(|it| &self.replicas[&it.value.id].holding);
            let holdings = values.chain(self.constants.values()).chain([&self.passing]);
            let blocks = holdings
                .map(|it| it.blocks)
                .chain(self.arena.as_ref().map(|it| it.blocks));
            let ledger = Ledger::reserve(&mut self.ledger, &self.link, blocks.sum())?;
            counts = self.pages.tables.place(ledger);
        }
        // The arena takes most of what is free, so it comes last.
        let allocates = call.code.needs.heap && guests.writers().next().is_some();
        if allocates {
            self.ready_arena()?;
            call.sizes.heap = 0;
        }
        for writer in guests.writers() {
            self.counting(writer, |this| this.ready_writer(writer, guests, allocates))?;
        }

        let (number, statics) = (program.constants / PAGE, &self.symbols.statics);
        let page = self.pages.get(number).expect("the constants were brought");
        let context = Context {
            constants: program.constants,
            offset: page.address.wrapping_sub(number * PAGE),
            statics: [
                statics.first().map_or(0, |it| it.start),
                statics.last().map_or(0, |it| it.end),
            ],
            counts,
            uses_arena: allocates.into(),
        };
        call.mirror = self.pages.tables.header();
        self.pages.tables.flush(&self.link, context)
    }

    /// Notes that the launch is about to change its writers' replicas, and no others.
    pub fn begin(&mut self, guests: &Guests) {
        for Guest { value, .. } in guests.writers() {
            let mut state = value.state.lock();
            state.version += 1;
            (self.replicas.entry(value.id)).and_modify(|it| it.version = state.version);
        }
    }

    /// Takes from the device what the host needs as soon as a launch has ended.
    pub fn finish(&mut self, program: &Program, guests: &Guests) -> Result<Changes> {
        // A later launch is checked against the length of a vector.
        let resized = guests.0.iter().filter(|it| it.role == Role::Writes);
        let roots = resized
            .flat_map(|it| [0, size_of::<Vec<u8>>() - 1].map(|at| (it.value.root + at) / PAGE));
        let has_shadow = |it: &usize| self.pages.get(*it).is_some_and(|it| it.shadow.is_some());
        let numbers = Vec::from_iter(self.passing.numbers().chain(roots).filter(has_shadow));
        self.pages.take(
            &mut self.link,
            (self.symbols, program.mirrored.store_width),
            numbers,
            |_, _| (),
        )?;
        match self.ledger.as_ref().filter(|_| program.mirrored.counts) {
            Some(ledger) => ledger.drain(&self.link),
            None => Ok(Changes::default()),
        }
    }

    /// Does `work`, whose copies count as the guest's.
    fn counting(
        &mut self,
        guest: &Guest,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let before = self.link.copied;
        work(self).inspect(|()| guest.value.count_copy(self.link.copied - before))
    }

    /// Uploads what `search` adds to a trace, with the statics that it leads to.
    fn bring(
        &mut self,
        what: &str,
        keeps_shadows: bool,
        phases: &mut Phases,
        search: impl FnOnce(&mut Trace<'_>),
    ) -> Result<Holding> {
        let mut trace = Trace::new(&self.symbols.statics);
        let statics = phases.time("trace for the command", || {
            search(&mut trace);
            // SAFETY: only the program's statics are listed.
            unsafe { trace.add_statics() }
        });
        let found = trace.take_pages();
        let numbers = Vec::from_iter(found.iter().map(|it| it.number));
        // SAFETY: the trace lives until the end of this function.
        let send = || unsafe { self.pages.send(&mut self.link, found, keeps_shadows) };
        phases
            .time("upload for the command", send)
            .map_err(|error| {
                error.reword(|reason| {
                    format!(
                        "cannot copy the {} bytes of {what}: {reason}",
                        trace.bytes()
                    )
                })
            })?;
        Ok(Holding::new(
            &mut self.pages,
            numbers,
            statics,
            trace.blocks(),
        ))
    }

    fn bring_constants(&mut self, program: &Program, phases: &mut Phases) -> Result<()> {
        let symbols = self.symbols;
        for key in [0, program.constants] {
            if self.constants.contains_key(&key) {
                continue;
            }
            let holding = self.bring(
                "the program's constants",
                false,
                phases,
                |trace| match key {
                    0 => {
                        // SAFETY: these are sections of the executable.
                        symbols
                            .constants
                            .iter()
                            .for_each(|it| unsafe { trace.add_plain(it) });
                        symbols
                            .mentioned
                            .iter()
                            .for_each(|it| trace.reach_static(it.clone()));
                    }
                    _ => trace.follow(&[key]),
                },
            )?;
            self.constants.insert(key, holding);
        }
        Ok(())
    }

    fn bring_value(&mut self, program: &Program, guest: &Guest, phases: &mut Phases) -> Result<()> {
        let value = &guest.value;
        let state = value.state.lock();
        let (version, visits, is_away) = (state.version, state.visits, state.away.is_some());
        drop(state);
        // A writer owns what the host may have changed through a shared reference. A reader can only ask
        // whether a `Once` is complete, and the host can complete one through any `Arc` at any time.
        let is_unsure = program.mirrored.reads_once && !guest.writes() && !is_away;
        let is_current = |it: &Replica| {
            it.version == version && !is_unsure && (it.visits == visits || !guest.writes())
        };
        if self.replicas.get(&value.id).is_some_and(is_current) {
            return Ok(());
        }
        let what = format!("resident {}", value.id);
        let holding = self.bring(&what, guest.writes() || is_unsure, phases, |it| {
            it.follow(&[value.root])
        })?;
        self.stamp += 1;
        let replica = Replica {
            holding,
            version,
            visits,
            stamp: self.stamp,
            ..Replica::default()
        };
        if let Some(old) = self.replicas.insert(value.id, replica) {
            old.holding.release(&mut self.pages);
        }
        Ok(())
    }

    fn bring_passing(
        &mut self,
        program: &Program,
        call: &Call,
        guests: &Guests,
        phases: &mut Phases,
    ) -> Result<()> {
        let word = |&at: &usize| bytemuck::pod_read_unaligned(&call.arguments.bytes()[at..at + 8]);
        let captures = Vec::from_iter(program.mirrored.captures.iter().map(word));
        let mut statics: Vec<Range<usize>> = program.statics.clone();
        if program.mirrored.uses_atomics {
            let values = guests
                .0
                .iter()
                .map(|it| &self.replicas[&it.value.id].holding);
            let constants = [0, program.constants].map(|it| &self.constants[&it]);
            statics.extend(
                values
                    .chain(constants)
                    .flat_map(|it| it.statics.iter().cloned()),
            );
        }
        let holding = match captures.is_empty() && statics.is_empty() {
            true => Holding::default(),
            false => self.bring("its captures and statics", true, phases, |trace| {
                statics.into_iter().for_each(|it| trace.reach_static(it));
                trace.follow(&captures);
            })?,
        };
        std::mem::replace(&mut self.passing, holding).release(&mut self.pages);
        Ok(())
    }

    fn ready_arena(&mut self) -> Result<()> {
        match &self.arena {
            // Otherwise the blocks that the host has freed wait for the next homecoming.
            Some(arena) if arena.loan.has_returns() && self.pages.arena_dirt == Dirt::Clean => {
                self.bring_arena_home()
            }
            Some(_) => Ok(()),
            None => {
                self.arena = Some(Arena::attach(&self.link, &mut self.pages)?);
                let values = self.replicas.values_mut().map(|it| &mut it.holding);
                for holding in values.chain([&mut self.passing]) {
                    let uses_arena = holding.numbers().any(|it| self.pages.is_in_arena(it));
                    holding.uses_arena = uses_arena;
                }
                Ok(())
            }
        }
    }

    /// Lets a writer's replica keep whatever the kernel can give it, and soils its pages.
    fn ready_writer(&mut self, writer: &Guest, guests: &Guests, allocates: bool) -> Result<()> {
        let mut replica = self
            .replicas
            .remove(&writer.value.id)
            .expect("every guest was brought");
        let mut is_changed = replica
            .holding
            .inherit(&mut self.pages, &self.passing, false);
        replica.holding.uses_arena |= allocates || self.passing.uses_arena;
        for guest in guests.0.iter().filter(|it| it.value.id != writer.value.id) {
            let other = &self.replicas[&guest.value.id];
            replica.holding.uses_arena |= other.holding.uses_arena;
            if !replica.inherited.contains(&(other.stamp, guest.writes())) {
                is_changed |=
                    replica
                        .holding
                        .inherit(&mut self.pages, &other.holding, guest.writes());
                replica.inherited.truncate(REMEMBERED - 1);
                replica.inherited.push_front((other.stamp, guest.writes()));
            }
        }
        if is_changed {
            self.stamp += 1;
            replica.stamp = self.stamp;
        }
        let replica = self.replicas.entry(writer.value.id).or_insert(replica);

        let dirt = if replica.holding.uses_arena {
            Dirt::WithArena
        } else {
            Dirt::Written
        };
        replica.grown = replica.holding.uses_arena.then_some(self.settlements);
        let soiled = Some((replica.stamp, self.cleanings, dirt));
        if replica.soiled != soiled {
            self.pages
                .soil(&mut self.link, replica.holding.writable(), dirt)?;
            replica.soiled = soiled;
        }
        if dirt == Dirt::WithArena && self.pages.arena_dirt == Dirt::Clean {
            let numbers = self.pages.select(|it| it.record.is_none());
            self.pages.soil(&mut self.link, numbers, dirt)?;
            self.pages.arena_dirt = dirt;
        }
        Ok(())
    }

    /// Gives the host all that kernels have done to a value, and returns how many bytes that copied.
    pub fn bring_home(&mut self, id: u64) -> Result<u64> {
        let before = self.link.copied;
        if self
            .replicas
            .get(&id)
            .is_some_and(|it| it.holding.uses_arena)
            && self.pages.arena_dirt != Dirt::Clean
        {
            self.bring_arena_home()?;
        }
        let numbers = self
            .replicas
            .get(&id)
            .into_iter()
            .flat_map(|it| it.holding.numbers());
        let is_dirty = |it: &usize| self.pages.get(*it).is_some_and(|it| it.dirt != Dirt::Clean);
        let dirty = Vec::from_iter(numbers.filter(is_dirty));
        self.pages.take(
            &mut self.link,
            (self.symbols, 1),
            dirty.iter().copied(),
            |_, _| (),
        )?;
        self.clean(dirty, Dirt::Written);
        Ok(self.link.copied - before)
    }

    /// The same for every value.
    pub fn bring_all_home(&mut self) -> Result<()> {
        let ids = Vec::from_iter(self.replicas.keys().copied());
        ids.into_iter()
            .try_for_each(|id| self.bring_home(id).map(drop))
    }

    /// No one knows which value owns a block of the arena, so they all come home together, and with them
    /// every page that they may own blocks of.
    fn bring_arena_home(&mut self) -> Result<()> {
        let Some(arena) = &mut self.arena else {
            return Ok(());
        };
        let (loan, arrivals) = (arena.loan, arena.settle(&self.link, &self.pages)?);
        self.pages.sweep_arena(|it| loan.is_in_use(it));
        arrivals
            .iter()
            .for_each(|it| self.pages.enter_arena_page(it.number));
        let dirty = self.pages.select(|it| it.dirt == Dirt::WithArena);
        self.pages.take(
            &mut self.link,
            (self.symbols, 1),
            dirty.iter().copied(),
            |number, device| {
                if let Ok(index) = arrivals.binary_search_by_key(&number, |it| it.number) {
                    loan.fill(&arrivals[index], device);
                }
            },
        )?;
        self.pages.free_blocks(&mut self.link, dirty.clone())?;
        self.clean(dirty, Dirt::WithArena);
        self.pages.arena_dirt = Dirt::Clean;
        self.settlements += 1;
        Ok(())
    }

    /// Marks as clean those of these pages that have this dirt.
    fn clean(&mut self, numbers: Vec<usize>, dirt: Dirt) {
        self.cleanings += 1;
        self.pages.with(numbers, |entries| {
            let entries = entries.iter_mut().filter(|it| it.dirt == dirt);
            entries.for_each(|it| it.dirt = Dirt::Clean);
        });
    }

    /// Drops a value's copy. Returns whether that leaves an arena which nothing needs.
    pub fn forget(&mut self, id: u64) -> bool {
        if let Some(replica) = self.replicas.remove(&id) {
            replica.holding.release(&mut self.pages);
        }
        self.replicas.is_empty() && self.arena.is_some()
    }
}
