//! A checking device: it has memory of its own that starts poisoned, and it runs work-items and
//! ready commands in a shuffled order, so that a missing copy or edge shows without a GPU.

use std::alloc::Layout;
use std::any::Any;
use std::ops::Range;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use falx_image::image;

use super::host::{self, POISON, Run, Sequence};
use super::{Aspect, Backend, Code, DeviceKind, Found, Info, Kernel, Limits, Occasion};
use super::{Memory, MemoryKind, Op, Provider, Replay, Sizes, Survey, seed};
use crate::Result;
use crate::graph::Place;

pub(crate) const DEFAULT_MEMORY: usize = 8 << 30;
/// Larger ranges are shuffled in runs of several work-items.
const MOST_RUNS: usize = 1 << 20;

pub(crate) const PROVIDER: Provider = Provider {
    name: "sim",
    has_driver: false,
    survey: || Survey::of(find(DEFAULT_MEMORY, Aspect::ALL.into())),
};

pub(crate) fn find(memory: usize, aspects: Vec<Aspect>) -> Found {
    Found {
        info: Info {
            id: "sim".into(),
            name: "falx simulator".into(),
            kind: DeviceKind::Simulator,
            memory,
            limits: Limits::new(1),
            aspects,
            has_exact_floats: true,
            chip: Default::default(),
        },
        open: Box::new(move || {
            seed::choose()?;
            Ok(Arc::new(Sim {
                place: super::new_place(),
                memory,
                free: Arc::new(AtomicUsize::new(memory)),
            }))
        }),
    }
}

struct Sim {
    place: Place,
    memory: usize,
    free: Arc<AtomicUsize>,
}

impl Sim {
    fn allocate_zeroed(&self, layout: Layout, kind: MemoryKind) -> Result<Memory> {
        let size = layout.size();
        let charged = if kind == MemoryKind::Host { 0 } else { size };
        let free = Arc::clone(&self.free);
        free.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(charged))
            .map_err(|free| super::no_room("sim", size, free, self.memory))?;
        let charge = Memory::new(0, move || _ = free.fetch_add(charged, Relaxed));
        let memory = Memory::zeroed(layout)?;
        Ok(Memory::new(memory.address(), || drop((memory, charge))))
    }
}

impl Backend for Sim {
    fn place(&self) -> Place {
        self.place
    }

    fn allocate(&self, layout: Layout, kind: MemoryKind) -> Result<Memory> {
        let (size, memory) = (layout.size(), self.allocate_zeroed(layout, kind)?);
        // SAFETY: it was just allocated, with this size.
        let bytes = unsafe { slice::from_raw_parts_mut(memory.address() as *mut u8, size) };
        let poison = POISON.to_ne_bytes();
        let (words, rest) = bytes.as_chunks_mut();
        words.fill(poison);
        rest.copy_from_slice(&poison[..rest.len()]);
        Ok(memory)
    }

    fn allocate_vast(&self, layout: Layout) -> Result<Memory> {
        self.allocate_zeroed(layout, MemoryKind::Device)
    }

    fn free_memory(&self) -> Result<usize> {
        Ok(self.free.load(Relaxed))
    }

    fn prepare(
        &self,
        kernel: &'static Kernel,
        sizes: &Sizes,
        occasion: Occasion<'_>,
    ) -> Result<Code> {
        if !Kernel::any_compiled() {
            return host::closure(sizes);
        }
        let image = kernel.choose(("sim", "sim"), occasion, image::Code::host)?;
        host::image(image.expect("sim's images are host code"), sizes)
    }

    unsafe fn run(&self, op: &Op) -> Result<()> {
        // SAFETY: the caller vouches for the operation's memory, and the runs are disjoint.
        unsafe {
            host::run(op, |call| {
                let seed = seed::get();
                let runs = shuffled(call.units(), seed);
                Run::launch(call, Sizes::DEVICE_STACK, Some(seed), |run| run.work(runs))
                    .map_err(|error| error.reword(|m| format!("{m} ({})", seed::note(seed))))
            })
        }
    }

    fn connect(&self, source: &dyn Backend) -> bool {
        (source as &dyn Any).is::<Self>()
    }

    fn record(self: Arc<Self>, ops: Vec<Op>) -> Result<Arc<dyn Replay>> {
        Ok(Arc::new(Sequence { backend: self, ops }))
    }

    fn shuffles(&self) -> bool {
        true
    }
}

/// Runs that cover `0..items` once, in an order that depends only on the arguments.
fn shuffled(items: usize, seed: u64) -> impl Iterator<Item = Range<usize>> {
    let length = items.div_ceil(MOST_RUNS);
    let mut starts: Vec<usize> = (0..items).step_by(length).collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut starts);
    (starts.into_iter()).map(move |start| start..items.min(start.saturating_add(length)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seed_alone_decides_the_order_of_work_items() {
        let order = |seed| shuffled(100, seed).flatten().collect::<Vec<_>>();
        assert_eq!(order(1), order(1));
        assert_ne!(order(1), order(2));
        let mut sorted = order(1);
        assert!(!sorted.is_sorted());
        sorted.sort_unstable();
        assert_eq!(sorted, Vec::from_iter(0..100));
    }
}
