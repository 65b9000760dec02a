//! The host's processor, with every core.

use std::alloc::Layout;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock, PoisonError, RwLock};
use std::time::{Duration, Instant};
use std::{iter, thread};

use falx_image::group::MAX_ITEMS;
use falx_image::image::{Host, Lanes, Level};
use rayon_core::{ThreadPool, ThreadPoolBuilder};

use super::host::{self, Run, Sequence, machine};
use super::{Aspect, Backend, Call, Code, DeviceKind, Found, Info, Kernel, Limits, Occasion};
use super::{Memory, MemoryKind, Op, Provider, Replay, Sizes, Survey};
use crate::Result;
use crate::graph::Place;

/// The stack for recursion, unless the launch sets it.
const STACK: usize = 1 << 20;
/// Work shorter than this is done sooner than other cores can be woken.
const WORTH_SHARING: Duration = Duration::from_micros(20);

pub(crate) static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// The thread that starts a kernel works on it too, so these are one fewer than the cores. The pool
/// is falx's own, because a program's Rayon tasks may be the ones that wait for the kernel.
fn helper_pool() -> Option<&'static ThreadPool> {
    // A forked process needs a pool of its own. After this many forks of forks, it does without.
    static POOLS: [OnceLock<Option<ThreadPool>>; 8] = [const { OnceLock::new() }; 8];
    let pool = POOLS.get(host::FORK_DEPTH.load(Relaxed))?;
    pool.get_or_init(start_helpers).as_ref()
}

fn start_helpers() -> Option<ThreadPool> {
    let builder = ThreadPoolBuilder::new()
        .num_threads(*CORES - 1)
        .stack_size(8 << 20)
        .thread_name(|index| format!("falx-cpu-{index}"));
    (*CORES > 1).then(|| builder.build().ok()).flatten()
}

pub(super) const PROVIDER: Provider = Provider {
    name: "cpu",
    has_driver: false,
    survey: || Survey::of(find()),
};

fn find() -> Found {
    Found {
        info: Info {
            id: "cpu".into(),
            name: machine::name().unwrap_or_else(|| "CPU".into()),
            kind: DeviceKind::Cpu,
            memory: machine::memory().unwrap_or(isize::MAX as usize),
            limits: Limits {
                group_shape: [MAX_ITEMS; 3],
                local_memory: 1 << 20,
                sub_group_sizes: &[1, 2, 4, 8, 16, 32, 64],
                ..Limits::new(*CORES)
            },
            aspects: Aspect::ALL.into(),
            has_exact_floats: true,
            chip: Default::default(),
        },
        open: Box::new(|| Ok(Arc::new(Cpu { level: *LEVEL }))),
    }
}

/// The instructions that this processor has.
pub(crate) static LEVEL: LazyLock<Level> = LazyLock::new(machine::level);

struct Cpu {
    level: Level,
}

impl Cpu {
    /// Without an image, the closure itself runs.
    fn image(&self, kernel: &'static Kernel, occasion: Occasion<'_>) -> Option<&'static Host> {
        kernel.images()?;
        let chosen = kernel.choose(("cpu", "cpu"), occasion, |code| {
            code.host().filter(|it| it.level <= self.level)
        });
        chosen.ok()?
    }
}

impl Backend for Cpu {
    fn place(&self) -> Place {
        Place::HOST
    }

    fn allocate(&self, layout: Layout, _: MemoryKind) -> Result<Memory> {
        Memory::zeroed(layout)
    }

    fn prepare(
        &self,
        kernel: &'static Kernel,
        sizes: &Sizes,
        occasion: Occasion<'_>,
    ) -> Result<Code> {
        match self.image(kernel, occasion) {
            Some(image) => host::image(image, sizes),
            None => host::closure(sizes),
        }
    }

    fn lanes(&self, kernel: &'static Kernel) -> usize {
        let best = self.image(kernel, Occasion::Ahead { is_guarded: true });
        match best.map(|image| &image.lanes) {
            Some(&Lanes::Many(lanes)) => lanes as usize,
            _ => 1,
        }
    }

    unsafe fn run(&self, op: &Op) -> Result<()> {
        // SAFETY: the caller vouches for the operation's memory.
        unsafe {
            host::run(op, |call| {
                let lanes = self.lanes(call.kernel);
                Run::launch(call, STACK, None, |run| spread(call, run, lanes))
            })
        }
    }

    fn record(self: Arc<Self>, ops: Vec<Op>) -> Result<Arc<dyn Replay>> {
        Ok(Arc::new(Sequence { backend: self, ops }))
    }
}

/// The work-items of one launch that no thread has taken yet.
struct Remaining {
    next: AtomicUsize,
    items: usize,
    /// Every share but the last is a multiple of this.
    multiple: usize,
}

impl Remaining {
    /// Takes a share of what is left. Shares shrink towards the end, so that uneven work-items
    /// still keep every core busy, and stay a multiple of the widest vector loop where they can.
    fn take(&self) -> Option<Range<usize>> {
        let least = (self.items / (*CORES * 256)).max(1);
        let end = |start: usize| {
            let share = ((self.items - start) / (*CORES * 8)).max(least);
            let share = if share > 64 { share & !63 } else { share };
            start
                + share
                    .next_multiple_of(self.multiple)
                    .min(self.items - start)
        };
        let claim = |start| (start < self.items).then(|| end(start));
        let start = self.next.fetch_update(Relaxed, Relaxed, claim).ok()?;
        Some(start..end(start))
    }
}

/// Runs every work-item, on as many cores as pays.
///
/// # Safety
/// As [`Backend::run`].
unsafe fn spread(call: &Call, run: &Run, lanes: usize) {
    let items = call.units();
    if items == 1 {
        // SAFETY: this is the only work-item.
        return unsafe { run.work(iter::once(0..1)) };
    }
    // Under fast math, vector code may round differently from the scalar code that runs what is left
    // of a share. A reduction's result must not depend on where shares end, so it always gets whole vectors.
    let wants_whole_vectors = items >= lanes * *CORES || call.folded.is_some();
    let multiple = match call.sizes.groups {
        None if wants_whole_vectors => lanes,
        _ => 1,
    };
    let started = Instant::now();
    let item_time = &call.kernel.item_time;
    let expected =
        Duration::from_nanos(item_time.load(Relaxed).saturating_mul(items as u64) / 1000);

    // A kernel that was quick last time starts alone, and calls for help if it proves slow.
    let mut done = 0;
    if expected < WORTH_SHARING {
        let shares = iter::from_fn(|| {
            let start = done;
            if start == items || (start > 0 && started.elapsed() > WORTH_SHARING) {
                return None;
            }
            done += (3 * start)
                .max(items / (*CORES * 8))
                .max(1)
                .next_multiple_of(multiple)
                .min(items - start);
            Some(start..done)
        });
        // SAFETY: the shares are disjoint.
        unsafe { run.work(shares) };
    }
    let mut busy = started.elapsed();
    if done < items {
        let next = AtomicUsize::new(done);
        // SAFETY: what remains has not been run.
        busy += unsafe {
            share(
                run,
                Remaining {
                    next,
                    items,
                    multiple,
                },
            )
        };
    }
    item_time.store((busy.as_nanos() * 1000 / items as u128) as u64, Relaxed);
}

/// Runs what remains, on this thread and on the helpers. Returns the time that they all spent working.
///
/// # Safety
/// As [`Run::work`].
unsafe fn share(run: &Run, remaining: Remaining) -> Duration {
    // Helpers work under the read lock. One that starts late, because it was busy with another
    // kernel, finds the address gone, so nobody has to wait for it.
    let address = RwLock::new(Some(&raw const *run as usize));
    let helpers = (*CORES).min(remaining.items).min(run.most_threads()) - 1;
    let shared = Arc::new((address, remaining, AtomicUsize::new(0)));
    let work = move || {
        let (address, remaining, nanoseconds) = &*shared;
        if let Some(address) = *address.read().unwrap_or_else(PoisonError::into_inner) {
            let started = Instant::now();
            // SAFETY: the run lives while its address is there, and shares are disjoint.
            unsafe { (*(address as *const Run)).work(iter::from_fn(|| remaining.take())) };
            nanoseconds.fetch_add(started.elapsed().as_nanos() as usize, Relaxed);
        }
        shared
    };
    for work in iter::repeat_n(work.clone(), helpers) {
        if let Some(console) = run.console() {
            console.spawn(|| drop(work()));
        } else if let Some(pool) = helper_pool() {
            pool.spawn(|| drop(work()));
        }
    }
    let (address, _, nanoseconds) = &*work();
    *address.write().unwrap_or_else(PoisonError::into_inner) = None;
    Duration::from_nanos(nanoseconds.load(Relaxed) as u64)
}
