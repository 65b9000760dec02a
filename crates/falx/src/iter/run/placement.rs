//! Chooses between the host and a GPU for a call that names no device, from what its site has taken before.
//!
//! A call starts on the host unless the GPU is known to be quicker for calls of its size. A [`Watch`] stops
//! the host's threads once the GPU is expected to finish the rest sooner. The driver is started, and the
//! site's code loaded, by another thread and only once there is much to gain.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use falx_image::descriptor;
use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use crate::api::discovery;
use crate::api::site::Room;
use crate::backend::Kernel;
use crate::error::error;
use crate::{Error, Queue, Result, runtime};

/// A call that took less than this in the pool is too short to watch, and may be quicker on one thread.
const SHORT: f64 = 1e-3;
/// The pool is tried for this many calls in a row.
const POOL_TRIES: u32 = 4;
/// Calls are counted up to this, which is far from any power of two.
const MOST_CALLS: u32 = 3 << 28;
/// A thread reports no less work than this, in seconds, since reports slow the others.
const WORTH_TELLING: Duration = Duration::from_micros(20);
// What a GPU is expected to take before it has been measured. Times are in seconds.
const LAUNCH_TIME: f64 = 0.5e-3;
const BYTES_PER_SECOND: f64 = 4e9;
/// It runs this many work-items at once, each this much slower than a core would.
const WORK_ITEMS: usize = 8192;
const SLOWER: f64 = 16.0;
/// The host is interrupted only if it would take this much longer.
const MARGIN: f64 = 1.5;
/// What a site must stand to gain before the driver is started for it, and before its code is loaded.
const WORTH_STARTING: f64 = 0.5;
const WORTH_LOADING: f64 = 0.1;
/// Until a call has run this long, its rate is too uncertain to stop it, and to start anything.
const SURE_ENOUGH_TO_MOVE: Duration = Duration::from_micros(500);
const SURE_ENOUGH_TO_START: Duration = Duration::from_millis(30);
/// One call in this many starts on the host all the same, in case its items have become cheap.
const PROBES: u32 = 32;

/// The GPU, once it has been looked for.
static GPU: OnceLock<Result<Queue>> = OnceLock::new();

fn open_gpu() -> Result<Queue> {
    match discovery::named_by("FALX_OFFLOAD").unwrap_or_else(discovery::default_device)? {
        device if device.id() == "cpu" => Err(error!(
            DeviceUnavailable,
            "there is no GPU that the program has code for"
        )),
        device => Queue::on(&device),
    }
}

/// One place in the program where a parallel iterator is consumed.
pub struct Site {
    pub kernel: &'static Kernel,
    /// Why it cannot be moved, if it cannot.
    pub stays: Option<String>,
    /// Whether it has code for any device.
    pub has_code: bool,
    /// Set when the GPU has its code, or has refused it.
    loaded: OnceLock<Result<&'static Queue>>,
    is_loading: AtomicBool,
    /// The seconds that the GPU is expected to take for that, once it has been asked.
    time_to_compile: OnceLock<f64>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// For calls whose numbers of positions are within a factor of four.
    sizes: [Measures; 32],
    /// How much sooner its calls would have ended on a GPU.
    lost: f64,
    room: Room,
    /// A site that has failed on the GPU is not sent there again.
    failure: Option<Error>,
}

/// Seconds for each position, in the latest calls.
#[derive(Clone, Copy, Default)]
struct Measures {
    on_host: Option<f64>,
    away: Option<f64>,
    /// What `on_host` was when `away` was measured.
    compared: f64,
    /// How many calls have gone to the GPU.
    moves: u32,
    /// On the calling thread alone.
    alone: Option<f64>,
    /// How many calls the host has run whole.
    calls: u32,
    /// The seconds for all of the latest that was shared among the pool's threads.
    shared: f64,
}

impl Site {
    pub fn of(descriptor: &'static descriptor::Kernel) -> Result<&'static Self> {
        static KNOWN: LazyLock<RwLock<FxHashMap<u128, &Site>>> = LazyLock::new(RwLock::default);
        let key = descriptor::key(descriptor.id);
        if let Some(site) = KNOWN.read().get(&key) {
            return Ok(site);
        }
        let kernel = Kernel::of(descriptor)?;
        let images = kernel.images().into_iter().flat_map(|it| &it.images);
        let codes = Vec::from_iter(images.filter(|it| it.backend != "cpu").map(|it| &it.code));
        let has_code = codes.iter().any(|it| it.is_ok());
        let stays = match (kernel.images(), codes.first()) {
            (None, _) => Some("the program was built with plain `cargo`".into()),
            (Some(images), _) if has_code => images.stays.clone(),
            (_, Some(Err(reason))) => Some(reason.clone()),
            _ => Some("the program has code for no other device".into()),
        };
        Ok(KNOWN.write().entry(key).or_insert_with(|| {
            Box::leak(Box::new(Self {
                kernel,
                stays,
                has_code,
                loaded: OnceLock::new(),
                is_loading: AtomicBool::new(false),
                time_to_compile: OnceLock::new(),
                history: Mutex::default(),
            }))
        }))
    }

    pub fn room(&self) -> Room {
        self.history.lock().room
    }

    pub fn keep_room(&self, room: Room) {
        self.history.lock().room = room;
    }

    /// Has the code loaded in the background, if `gain` seconds are worth that.
    fn load_for(&'static self, gain: f64) {
        let enough = if GPU.get().is_some() {
            WORTH_LOADING
        } else {
            WORTH_STARTING
        };
        let enough = self
            .time_to_compile
            .get()
            .map_or(enough, |it| it.max(enough));
        if gain < enough || self.is_loading.swap(true, Relaxed) {
            return;
        }
        let load = move || {
            let gpu = GPU.get_or_init(open_gpu).as_ref().map_err(Clone::clone);
            // A program that ends waits for the load, which must not take longer than the site has cost it.
            if let Ok(gpu) = gpu
                && gain
                    < *self
                        .time_to_compile
                        .get_or_init(|| gpu.time_to_compile(self.kernel))
            {
                return self.is_loading.store(false, Relaxed);
            }
            _ = self
                .loaded
                .set(gpu.and_then(|it| it.load_site(self.kernel).map(|()| it)));
        };
        if let Err(reason) = runtime::start_errand(load) {
            _ = self.loaded.set(Err(error!(
                DeviceUnavailable,
                "no thread can be started to load its code: {reason}"
            )));
        }
    }
}

/// Looks at the progress of one call on the host.
pub struct Watch {
    site: &'static Site,
    /// Why the call cannot move, if it cannot.
    refusal: Option<Error>,
    extent: usize,
    /// The least that a GPU would have to copy.
    bytes: usize,
    threads: f64,
    measures: Measures,
    lost: f64,
    /// Whether the call is to stay on its thread, for as long as it is short.
    pub is_alone: bool,
    start: Instant,
    /// The positions that have been run, and the nanoseconds that they took their threads.
    done: AtomicUsize,
    busy: AtomicU64,
    /// How many reports have found that the site's code might be worth loading.
    pleas: AtomicUsize,
    has_stopped: AtomicBool,
}

impl Watch {
    pub fn new(site: &'static Site, extent: usize, bytes: usize) -> Self {
        let history = site.history.lock();
        let refusal = (site.loaded.get().and_then(|it| it.as_ref().err()))
            .or_else(|| GPU.get()?.as_ref().err())
            .or(history.failure.as_ref());
        let watch = Self {
            site,
            is_alone: false,
            refusal: refusal.cloned(),
            extent,
            bytes,
            threads: rayon::current_num_threads().min(*crate::backend::cpu::CORES) as f64,
            measures: history.sizes[size_class(extent)],
            lost: history.lost,
            start: Instant::now(),
            done: AtomicUsize::new(0),
            busy: AtomicU64::new(0),
            pleas: AtomicUsize::new(0),
            has_stopped: AtomicBool::new(false),
        };
        Self {
            is_alone: watch.is_quicker_alone(),
            ..watch
        }
    }

    /// The GPU, if it has the site's code.
    pub fn gpu(&self) -> Option<&'static Queue> {
        let loaded = self.site.loaded.get().filter(|_| self.refusal.is_none());
        loaded?.as_ref().ok().copied()
    }

    /// Whether the call should be over before a GPU could help, as the last one was.
    pub fn is_short(&self) -> bool {
        self.measures.calls != 0 && self.measures.shared < SHORT
    }

    /// Whether the calling thread should be done sooner alone than with the pool, or that is worth finding out.
    fn is_quicker_alone(&self) -> bool {
        let Measures {
            alone,
            shared,
            calls,
            ..
        } = self.measures;
        // Both are measured again, ever more seldom. The pool needs a few calls to wake all its threads.
        self.is_short()
            && match calls.next_power_of_two() - calls {
                0 => true,
                1..=POOL_TRIES if calls > 2 * POOL_TRIES => false,
                _ => alone.is_some_and(|it| it * (self.extent as f64) < shared),
            }
    }

    /// Whether the whole call should go to the GPU.
    pub fn is_quicker_away(&self) -> bool {
        let Measures {
            on_host,
            away,
            moves,
            ..
        } = self.measures;
        away.zip(on_host)
            .is_some_and(|(away, on_host)| away < on_host)
            && moves % PROBES != 0
            && self.refusal.is_none()
    }

    /// The watch for the rest of a call that has proved too long for one thread.
    pub fn shared(mut self) -> Self {
        self.measures.alone = None;
        self.measures.shared = f64::INFINITY;
        self.measures.on_host = None;
        self.site.history.lock().sizes[size_class(self.extent)].alone = None;
        Self {
            is_alone: false,
            has_stopped: AtomicBool::new(false),
            ..self
        }
    }

    pub fn has_stopped(&self) -> bool {
        self.has_stopped.load(Relaxed)
    }

    /// Notes that a thread has run this many positions, from `start` until `now`.
    pub fn tell(&self, (count, start): (usize, Instant), now: Instant) {
        if now - self.start < SURE_ENOUGH_TO_MOVE {
            return;
        }
        if self.is_alone {
            return self.has_stopped.store(true, Relaxed);
        }
        if now - start < WORTH_TELLING || self.refusal.is_some() {
            return;
        }
        self.busy
            .fetch_add((now - start).as_nanos() as u64, Relaxed);
        let left = self.extent - (self.done.fetch_add(count, Relaxed) + count);
        let [on_host, away] = self.expected(left);
        if on_host < MARGIN * away {
            return;
        }
        if self.gpu().is_some() {
            self.has_stopped.store(true, Relaxed);
        } else if now - self.start > SURE_ENOUGH_TO_START {
            // Each thread may seem slow once, only because it was interrupted.
            if self.pleas.fetch_add(1, Relaxed) >= self.threads as usize {
                self.site.load_for(self.lost + on_host - away);
            }
        }
    }

    /// The seconds that this many positions should take on the host, and on a GPU.
    fn expected(&self, count: usize) -> [f64; 2] {
        let rate = self.rate().or(self.measures.on_host).unwrap_or(0.0);
        let Measures {
            away,
            compared,
            moves,
            ..
        } = self.measures;
        // A first launch pays for much that later ones do not, so one that lost narrowly is repeated.
        let is_telling =
            |&it: &f64| (moves > 1 || it * self.extent as f64 > 1.0) && rate < 2.0 * compared;
        let guess = || {
            let copying = self.bytes as f64 / BYTES_PER_SECOND;
            LAUNCH_TIME
                + copying
                + rate * self.threads * SLOWER * (count as f64 / WORK_ITEMS as f64).max(1.0)
        };
        // Much of a GPU's time is the same for a part of the positions as for all.
        let measured = away.filter(is_telling).map(|it| it * self.extent as f64);
        [rate * count as f64, measured.unwrap_or_else(guess)]
    }

    /// What is expected of this many positions, as a clause.
    pub fn explain(&self, count: usize) -> String {
        if let Some(refusal) = &self.refusal {
            return refusal.to_string();
        }
        if self.is_short() || self.rate().or(self.measures.on_host).is_none() {
            return "it is short".into();
        }
        let [on_host, away] = self.expected(count).map(Duration::from_secs_f64);
        let is_late = on_host > away.mul_f64(MARGIN) && self.gpu().is_none();
        format!(
            "{count} of its {} positions should take {on_host:.1?} on cpu and {away:.1?} on a GPU{}",
            self.extent,
            if is_late { ", which is not ready" } else { "" }
        )
    }

    /// The seconds for each position on the host, if any has been run.
    fn rate(&self) -> Option<f64> {
        let (done, busy) = (self.done.load(Relaxed), self.busy.load(Relaxed));
        (done != 0).then(|| busy as f64 * 1e-9 / done as f64 / self.threads)
    }

    /// Notes what the host has taken, and what the GPU has for so many positions or why it has failed.
    pub fn finish(self, moved: Option<Result<(usize, Duration)>>) {
        self.record(moved);
        if self.site.is_loading.load(Relaxed) && self.site.loaded.get().is_none() {
            runtime::await_errands_early();
        }
    }

    fn record(&self, moved: Option<Result<(usize, Duration)>>) {
        let (seconds, [on_host, away]) = (
            self.start.elapsed().as_secs_f64(),
            self.expected(self.extent),
        );
        let mut history = self.site.history.lock();
        let measures = &mut history.sizes[size_class(self.extent)];
        measures.calls = (measures.calls + u32::from(moved.is_none())).min(MOST_CALLS);
        if self.is_alone {
            measures.alone = Some(seconds / self.extent as f64);
            return;
        }
        if moved.is_none() {
            measures.shared = seconds;
        }
        // One slow call may only have been interrupted.
        let earlier = measures.on_host.map_or(0.0, |it| it * self.extent as f64);
        measures.on_host = match moved {
            Some(_) => self.rate().or(measures.on_host),
            None => Some(seconds / self.extent as f64),
        };
        match moved {
            // The fixed costs of a small remainder say little about a whole call.
            Some(Ok((count, _))) if count < self.extent / 2 => {}
            Some(Ok((count, time))) => {
                measures.away = Some(time.as_secs_f64() / count as f64);
                measures.compared = measures.on_host.unwrap_or_default();
                measures.moves = measures.moves.wrapping_add(1);
            }
            Some(Err(error)) => history.failure = Some(error),
            None if self.refusal.is_none() && on_host.min(earlier) > MARGIN * away => {
                history.lost += on_host.min(earlier) - away;
                let lost = history.lost;
                drop(history);
                self.site.load_for(lost);
            }
            None => {}
        }
    }
}

fn size_class(extent: usize) -> usize {
    extent.max(1).ilog2() as usize / 2
}
