//! A value for every byte of a buffer, stored once for each box in which it is the same.
//!
//! Each method of a `BTreeMap`, and each type of range, is much code for each `T`. So this uses few.

use std::collections::BTreeMap;

use super::Area;

/// A map from boxes to values that are changed in place.
#[derive(Debug)]
pub(super) struct Regions<T> {
    whole: Area,
    root: Tree<T>,
}

/// The first level cuts between planes, the second between rows, and the third between bytes. So
/// the interior of a grid costs a handful of entries, however many rows it has.
#[derive(Clone, Debug, PartialEq)]
enum Tree<T> {
    Uniform(T),
    /// Each slice by where it starts. The first starts at zero.
    Cut(BTreeMap<usize, Tree<T>>),
}

impl<T: Clone + PartialEq> Regions<T> {
    pub fn new(size: [usize; 3], value: T) -> Self {
        Self {
            whole: Area::whole(size),
            root: Tree::Uniform(value),
        }
    }

    /// Shows each region's part of `area`, in row-major order.
    #[inline]
    pub fn visit(&self, area: &Area, mut show: impl FnMut(Area, &T)) {
        match &self.root {
            _ if area.is_empty() => {}
            Tree::Uniform(value) => show(*area, value),
            root => root.visit(0, *area, &mut show),
        }
    }

    /// Changes exactly `area`.
    #[inline]
    pub fn update(&mut self, area: &Area, change: impl FnMut(&mut T)) {
        if !area.contains(&self.whole) && !area.is_empty() {
            self.root.split(0, self.whole, area);
        }
        self.update_touching(area, change);
    }

    /// Changes the whole of each region that meets `area`.
    #[inline]
    pub fn update_touching(&mut self, area: &Area, mut change: impl FnMut(&mut T)) {
        match &mut self.root {
            _ if area.is_empty() => {}
            Tree::Uniform(value) => change(value),
            root => root.change(0, area, &mut change),
        }
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        let mut len = 0;
        self.visit(&self.whole, |_, _| len += 1);
        len
    }
}

/// The start of the slice that holds `at`.
fn slice_at<T>(slices: &BTreeMap<usize, T>, at: usize) -> usize {
    slices
        .range(0..at.saturating_add(1))
        .next_back()
        .map_or(0, |(&start, _)| start)
}

impl<T: Clone + PartialEq> Tree<T> {
    fn visit(&self, axis: usize, area: Area, show: &mut impl FnMut(Area, &T)) {
        let slices = match self {
            Self::Uniform(value) => return show(area, value),
            Self::Cut(slices) => slices,
        };
        let (start, end) = (area.start[axis], area.end[axis]);
        let mut slices = slices.range(slice_at(slices, start)..end).peekable();
        while let Some((&from, slice)) = slices.next() {
            let mut part = area;
            part.start[axis] = from.max(start);
            part.end[axis] = slices.peek().map_or(end, |&(&next, _)| next);
            slice.visit(axis + 1, part, show);
        }
    }

    /// Cuts along the faces of `area`. `cell` is this tree's extent on the axes not yet cut.
    fn split(&mut self, axis: usize, mut cell: Area, area: &Area) {
        if area.contains(&cell) {
            return;
        }
        if let Self::Uniform(_) = self {
            let mut slices = BTreeMap::new();
            slices.insert(0, std::mem::replace(self, Self::Cut(BTreeMap::new())));
            *self = Self::Cut(slices);
        }
        let Self::Cut(slices) = self else { return };
        let (start, end) = (area.start[axis], area.end[axis]);
        for at in [start, end] {
            let before = slice_at(slices, at);
            if before != at && at < cell.end[axis] {
                slices.insert(at, slices[&before].clone());
            }
        }
        (cell.start[axis], cell.end[axis]) = (start, end);
        for (_, slice) in slices.range_mut(start..end) {
            slice.split(axis + 1, cell, area);
        }
    }

    /// Changes the regions that meet `area`, and fuses neighbours that have become equal.
    fn change(&mut self, axis: usize, area: &Area, change: &mut impl FnMut(&mut T)) {
        let slices = match self {
            Self::Uniform(value) => return change(value),
            Self::Cut(slices) => slices,
        };
        let (first, end) = (slice_at(slices, area.start[axis]), area.end[axis]);
        for (_, slice) in slices.range_mut(first..end) {
            slice.change(axis + 1, area, change);
        }
        self.fuse(first, end);
    }

    /// Fuses the equal slices among those from `first` to `end`, and their two neighbours.
    fn fuse(&mut self, first: usize, end: usize) {
        let Self::Cut(slices) = self else { return };
        let nearby = slices.range(slice_at(slices, first.saturating_sub(1))..end.saturating_add(1));
        let repeats: smallvec::SmallVec<[usize; 2]> = (nearby.clone().zip(nearby.skip(1)))
            .filter_map(|((_, left), (&start, right))| (left == right).then_some(start))
            .collect();
        for start in repeats {
            slices.remove(&start);
        }
        if slices.len() == 1
            && let Self::Uniform(_) = slices[&0]
            && let Some(only) = slices.remove(&0)
        {
            *self = only;
        }
    }
}
