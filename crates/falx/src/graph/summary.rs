//! The accesses of several commands to one buffer, as those of a single command.

use super::regions::Regions;
use super::{Area, Mode};

#[derive(Debug)]
pub(crate) struct Summary {
    whole: Area,
    modes: Regions<Option<Mode>>,
}

impl Summary {
    pub fn new(size: [usize; 3]) -> Self {
        Self {
            whole: Area::whole(size),
            modes: Regions::new(size, None),
        }
    }

    /// Adds a later access. The first decides whether the old contents are needed.
    pub fn add(&mut self, area: &Area, mode: Mode) {
        self.modes.update(area, |so_far| {
            *so_far = Some(match *so_far {
                None => mode,
                Some(Mode::Read) if mode.writes() => Mode::Write,
                Some(first) => first,
            });
        });
    }

    /// Shows disjoint accesses that cover all those added.
    pub fn visit(&self, mut show: impl FnMut(Area, Mode)) {
        self.modes.visit(&self.whole, |area, mode| {
            if let Some(mode) = *mode {
                show(area, mode);
            }
        });
    }
}
