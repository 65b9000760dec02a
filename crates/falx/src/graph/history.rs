//! Who is using each part of one buffer, and where that part is up to date.

use std::collections::BTreeSet;

use smallvec::{SmallVec, smallvec};

use super::regions::Regions;
use super::{Area, Edges, Mode, Move, NodeId, Place, Reason};

/// The state of one buffer as of the latest submission. `F` describes a failure.
#[derive(Debug)]
pub(crate) struct History<F> {
    regions: Regions<Region<F>>,
}

#[derive(Clone, Debug, PartialEq)]
struct Region<F> {
    /// The last node to write here, until it is retired.
    writer: Option<NodeId>,
    /// Unretired nodes that read what it wrote.
    readers: BTreeSet<NodeId>,
    /// Where that is or will be, in the order of places.
    holders: SmallVec<[Holder; 2]>,
    /// Whether this is still the zeros that the buffer started with.
    zeroed: bool,
    /// How the last writer failed.
    failure: Option<F>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Holder {
    place: Place,
    /// The move that brings the data, until it is retired.
    arrival: Option<NodeId>,
}

impl<F> Region<F> {
    fn holder(&self, place: Place) -> Option<&Holder> {
        self.holders.iter().find(|holder| holder.place == place)
    }

    fn arrival(&self, place: Place) -> Option<NodeId> {
        self.holder(place)?.arrival
    }
}

impl<F: Clone + PartialEq> History<F> {
    /// A buffer whose contents are on the host.
    pub fn new(size: [usize; 3], zeroed: bool) -> Self {
        let region = Region {
            writer: None,
            readers: BTreeSet::new(),
            holders: smallvec![Holder {
                place: Place::HOST,
                arrival: None
            }],
            zeroed,
            failure: None,
        };
        Self {
            regions: Regions::new(size, region),
        }
    }

    /// The moves, in order, after which `area` is up to date in `to`. Data goes from one device to
    /// another by way of the host.
    pub fn moves(&self, area: &Area, to: Place) -> Vec<Move> {
        let mut moves: Vec<Move> = Vec::new();
        self.regions.visit(area, |area, region| {
            if region.holder(to).is_some() {
                return;
            }
            // The host sorts first, so it is the source whenever it can be.
            let from = (!region.zeroed).then(|| region.holders[0].place);
            if let Some(last) = moves.last_mut().filter(|last| last.from == from)
                && let Some(joined) = last.area.joined(&area)
            {
                last.area = joined;
            } else {
                moves.push(Move { area, from, to });
            }
        });
        for index in 0..moves.len() {
            if to != Place::HOST && moves[index].from > Some(Place::HOST) {
                moves[index].to = Place::HOST;
                moves.push(Move {
                    area: moves[index].area,
                    from: Some(Place::HOST),
                    to,
                });
            }
        }
        moves
    }

    /// Notes that `node` makes one of [`Self::moves`], and adds the edges that it needs.
    pub fn record_move(&mut self, node: NodeId, step: &Move, edges: &mut Edges) {
        self.regions.update(&step.area, |region| {
            edges.add(region.writer, Reason::Source);
            edges.add(
                step.from.and_then(|from| region.arrival(from)),
                Reason::Arrival,
            );
            // As a reader it holds back the next writer, which could otherwise change its source,
            // or be overwritten by it.
            region.readers.insert(node);
            region.holders.push(Holder {
                place: step.to,
                arrival: Some(node),
            });
            region.holders.sort_by_key(|holder| holder.place);
        });
    }

    /// Adds the edges that an access in `place` needs, and returns a failure that it would read.
    pub fn depend(&self, area: &Area, mode: Mode, place: Place, edges: &mut Edges) -> Option<F> {
        let after_writer = match mode {
            Mode::Read | Mode::Write => Reason::ReadAfterWrite,
            Mode::Recover => Reason::Source,
            Mode::Discard => Reason::WriteAfterWrite,
        };
        let mut failure = None;
        self.regions.visit(area, |_, region| {
            edges.add(region.writer, after_writer);
            if mode.reads() {
                edges.add(region.arrival(place), Reason::Arrival);
            }
            if mode.writes() {
                edges.add(region.readers.iter().copied(), Reason::WriteAfterRead);
            }
            if after_writer.carries_failure() && failure.is_none() {
                failure.clone_from(&region.failure);
            }
        });
        failure
    }

    /// Notes an access. A node calls [`Self::depend`] for all of its accesses first, so that it
    /// never waits for itself.
    pub fn record(&mut self, node: NodeId, area: &Area, mode: Mode, place: Place) {
        self.regions.update(area, |region| {
            if mode.writes() {
                region.writer = Some(node);
                region.readers.clear();
                region.holders.clear();
                region.holders.push(Holder {
                    place,
                    arrival: None,
                });
                region.zeroed = false;
                region.failure = None;
            } else {
                region.readers.insert(node);
            }
        });
    }

    /// Forgets a node that has used `area`. If it failed, what it wrote keeps the failure, and
    /// what it was to bring has not arrived.
    pub fn retire(&mut self, node: NodeId, area: &Area, failure: Option<&F>) {
        self.regions.update_touching(area, |region| {
            if region.writer.take_if(|writer| *writer == node).is_some() {
                region.failure = failure.cloned();
            }
            if region.readers.remove(&node) {
                region.holders.retain(|holder| {
                    let brought = holder.arrival.take_if(|arrival| *arrival == node);
                    brought.is_none() || failure.is_none()
                });
            }
        });
    }

    #[cfg(test)]
    pub fn region_count(&self) -> usize {
        self.regions.len()
    }
}
