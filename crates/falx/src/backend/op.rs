//! The things that a device does.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use falx_image::failure::Failure;
use falx_image::group::Group;
use falx_image::launch::{GATES, Heap, Launch, Status};
use falx_image::output::{COUNT_SIZE, MAX_SIZE, Output, Printed};
use parking_lot::Mutex;

use super::memory::bytes_of;
use super::{Arguments, Code, Console, Kernel, Sizes};
use crate::Error;
use crate::kernel::fold::unravel;

#[allow(
    clippy::large_enum_variant,
    reason = "most are kernels, and a box would cost each launch an allocation"
)]
pub(crate) enum Op {
    Kernel(Call),
    Copy(Transfer),
    Fill(Fill),
    /// Starts moving shared memory to the device.
    Prefetch {
        address: usize,
        size: usize,
    },
}

impl Op {
    /// Whether it touches no byte. Back ends are never given such an operation.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Kernel(call) => call.items() == 0,
            Self::Copy(Transfer { to, .. }) | Self::Fill(Fill { to, .. }) => to.bytes() == 0,
            Self::Prefetch { size, .. } => *size == 0,
        }
    }
}

/// Names a command in errors and traces.
#[derive(Clone, Debug)]
pub(crate) struct Label {
    /// Such as "kernel" or "host task".
    pub what: &'static str,
    /// The name that the program gave it.
    pub name: Option<Arc<str>>,
    /// Where it was submitted.
    pub location: &'static Location<'static>,
}

impl Label {
    #[track_caller]
    pub fn here(what: &'static str) -> Self {
        Self {
            what,
            name: None,
            location: Location::caller(),
        }
    }

    /// The error of a command that does not run, for the reason in `error`.
    pub fn refusal(&self, error: Error) -> Error {
        error.reword(|reason| format!("the {self} was refused: {reason}"))
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.what)?;
        if let Some(name) = &self.name {
            write!(f, " `{name}`")?;
        }
        write!(f, " at {}:{}", self.location.file(), self.location.line())
    }
}

/// One launch of a kernel, over at least one work-item.
pub(crate) struct Call {
    pub label: Label,
    pub kernel: &'static Kernel,
    pub code: Code,
    /// The range of threads to run. Each is one work-item, unless the launch is `folded`.
    pub range: [usize; 3],
    /// The range of work-items, if each thread runs several, as in a reduction. It is only for naming
    /// the work-item that failed.
    pub folded: Option<[usize; 3]>,
    /// What the kernel adds to each id, in a launch over `a..b`. It too is only for naming work-items.
    pub start: Option<Box<[usize; 3]>>,
    pub arguments: Arguments,
    pub sizes: Sizes,
    /// As in [`falx_image::launch::Launch`].
    pub missing_aspects: u32,
    /// Where it has to print, if the thread that submitted it has its output captured.
    pub console: Option<Console>,
    /// Where what it prints is kept instead, if that may have to be discarded.
    pub withheld: Option<Arc<Mutex<Vec<Printed>>>>,
    /// The address of the [mirror](falx_image::mirror)'s header on the device, or zero.
    pub mirror: usize,
}

impl Call {
    /// One whose threads are its work-items, on a device that has every aspect.
    pub fn new(
        label: &Label,
        kernel: &'static Kernel,
        code: Code,
        range: [usize; 3],
        arguments: Arguments,
        sizes: Sizes,
    ) -> Self {
        Self {
            label: label.clone(),
            kernel,
            code,
            range,
            folded: None,
            start: None,
            arguments,
            sizes,
            missing_aspects: 0,
            console: None,
            withheld: None,
            mirror: 0,
        }
    }

    /// What the kernel is given, with `stack_size` bytes for recursion. The back end adds any gates,
    /// heap and print buffer, and the origin of each part if it runs the range in parts.
    pub fn launch(&self, status: Status, failure: *mut Failure, stack_size: usize) -> Launch {
        Launch {
            range: self.range,
            origin: [0; 3],
            extent: [0; 3],
            stride: 0,
            status,
            gates: [Status::NONE; GATES],
            failure,
            output: Output::NONE,
            heap: Heap::NONE,
            stack_size,
            missing_aspects: self.missing_aspects,
            mirror: self.mirror as *mut _,
            group: (self.sizes.groups).map_or(Group::NONE, |groups| groups.context()),
        }
    }

    /// Whether the kernel is falx's own. Then no code of the program's is under way while a work-item waits.
    pub fn is_built_in(&self) -> bool {
        self.kernel.descriptor.is_built_in
    }

    /// The size of its print buffer, which has room at least for the count at its start.
    pub fn output_size(&self) -> usize {
        self.sizes.output.clamp(COUNT_SIZE, MAX_SIZE)
    }

    pub fn items(&self) -> usize {
        self.range.iter().product()
    }

    /// How many parts the launch can be shared in: work-groups, or else work-items.
    pub fn units(&self) -> usize {
        self.items() / self.sizes.groups.map_or(1, |groups| groups.items())
    }

    /// The row-major index of the work-item with this global id.
    pub fn index(&self, [plane, row, column]: [usize; 3]) -> u64 {
        ((plane * self.range[1] + row) * self.range[2] + column) as u64
    }

    /// The global id of the work-item with this row-major index.
    pub fn id(&self, index: usize) -> [usize; 3] {
        unravel(self.range, index, 3)
    }
}

/// Planes of rows of bytes, at an address.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Block {
    pub address: usize,
    /// The bytes from one plane to the next, and from one row to the next.
    pub pitch: [usize; 2],
    pub size: [usize; 3],
}

impl Block {
    pub fn linear(address: usize, bytes: usize) -> Self {
        Self {
            address,
            pitch: [bytes; 2],
            size: [1, 1, bytes],
        }
    }

    pub fn bytes(&self) -> usize {
        self.size.iter().product()
    }

    /// Whether there is no gap between its rows.
    pub fn is_linear(&self) -> bool {
        let [planes, rows, bytes] = self.size;
        (rows <= 1 || self.pitch[1] == bytes) && (planes <= 1 || self.pitch[0] == rows * bytes)
    }

    /// The address of each row.
    pub fn rows(self) -> impl Iterator<Item = usize> {
        self.planes()
            .flat_map(move |plane| (0..self.size[1]).map(move |row| plane + row * self.pitch[1]))
    }

    /// The address of each plane.
    pub fn planes(self) -> impl Iterator<Item = usize> {
        (0..self.size[0]).map(move |plane| self.address + plane * self.pitch[0])
    }

    /// A block of this size at `address`, with no gaps.
    pub fn packed_at(self, address: usize) -> Self {
        let [_, rows, row] = self.size;
        Self {
            address,
            pitch: [rows * row, row],
            ..self
        }
    }

    /// The same bytes as one row, if they are contiguous.
    pub fn flattened(self) -> Self {
        if self.is_linear() {
            Self::linear(self.address, self.bytes())
        } else {
            self
        }
    }
}

/// Which block of a copy is in the host's ordinary memory. An address does not tell: a Vulkan device
/// has addresses of its own, and one may be the same number as one of the host's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// Neither: the back end allocated both.
    Within,
    /// The source.
    Up,
    /// The target.
    Down,
}

/// A copy between disjoint blocks of one size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Transfer {
    pub from: Block,
    pub to: Block,
    pub route: Route,
    /// Whether it goes to pinned memory of the back end's own, and reaches `to` only when its result
    /// is asked for. So it is never a [`Prior`](super::Prior) of another operation.
    pub is_staged: bool,
}

impl Transfer {
    pub fn new(from: Block, to: Block) -> Self {
        let (from, to) = match from.is_linear() && to.is_linear() {
            true => (from.flattened(), to.flattened()),
            false => (from, to),
        };
        Self {
            from,
            to,
            route: Route::Within,
            is_staged: false,
        }
    }

    pub fn along(self, route: Route) -> Self {
        Self { route, ..self }
    }
}

/// Repeats a pattern over a block whose rows hold a whole number of them.
pub(crate) struct Fill {
    pub to: Block,
    pub pattern: Vec<u8>,
}

impl Fill {
    pub fn new<T: Copy>(to: Block, value: &T) -> Self {
        let mut pattern = bytes_of(value);
        // Devices have fast ways to repeat a short pattern.
        let repeats = |&len: &usize| pattern.chunks(len).all(|part| part == &pattern[..len]);
        let divides = |len: &usize| *len < pattern.len() && pattern.len().is_multiple_of(*len);
        if let Some(len) = [1, 2, 4].into_iter().filter(divides).find(repeats) {
            pattern.truncate(len);
        }
        Self {
            to: to.flattened(),
            pattern,
        }
    }
}
