//! A thread that calls the driver during a long chain of kernels.
//!
//! The driver takes longer to launch a kernel than the task graph does to order it. With a
//! thread for each, the chain goes at the driver's own pace.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;

use falx_image::launch::Launch;

use super::driver::{Event, Stream, thread_safe};
use super::{Gpu, launch};
use crate::Error;
use crate::backend::{Call, cpu};

/// One launch. Its pointers, and those in `launch`, are valid until the relay has made it.
pub(super) struct Errand {
    pub gpu: *const Gpu,
    pub call: *const Call,
    pub launch: Launch,
    pub stream: Stream,
    /// An event to record first.
    pub mark: Option<Event>,
    pub serial: u64,
}

thread_safe!(Errand);

#[derive(Default)]
struct Shared {
    /// The serial number of the last errand that is done.
    done: AtomicU64,
    error: OnceLock<Error>,
}

#[derive(Default)]
pub(super) struct Relay {
    errands: Option<Sender<Errand>>,
    /// The serial number of the last errand, and the index of its stream.
    sent: (u64, usize),
    shared: Arc<Shared>,
}

impl Relay {
    /// Whether its thread is there, or can be started and have a core to itself.
    pub fn start(&mut self) -> bool {
        if self.errands.is_none() && *cpu::CORES > 1 {
            let ((sender, errands), shared) = (mpsc::channel(), Arc::clone(&self.shared));
            let builder = thread::Builder::new().name("falx-relay".into());
            let started = builder.spawn(move || errands.into_iter().for_each(|it| shared.run(it)));
            self.errands = started.is_ok().then_some(sender);
        }
        self.errands.is_some()
    }

    /// # Safety
    /// As [`launch::enqueue`], and as [`Errand`] says. The relay has been started, and is idle or busy
    /// with this stream. Nothing else is put on that until it has [settled](Self::settle).
    pub unsafe fn send(&mut self, stream: usize, errand: Errand) {
        self.sent = (errand.serial, stream);
        let errands = self.errands.as_ref().expect("it has been started");
        errands.send(errand).expect("its thread does not end");
    }

    /// If it is busy, the index of its stream and the serial number up to which the driver has that.
    pub fn backlog(&self) -> Option<(usize, u64)> {
        let done = self.shared.done.load(Acquire);
        (done < self.sent.0).then_some((self.sent.1, done))
    }

    /// Waits until the driver has every errand. That does not depend on the device's progress.
    pub fn settle(&self) {
        while self.backlog().is_some() {
            thread::yield_now();
        }
    }

    /// Why a launch failed. Its kernel had been launched before, so the context is taken as lost.
    pub fn error(&self) -> Option<&Error> {
        self.shared.error.get()
    }
}

impl Shared {
    fn run(&self, errand: Errand) {
        // SAFETY: the sender vouches for the pointers and for the launch.
        let (gpu, call) = unsafe { (&*errand.gpu, &*errand.call) };
        let result = gpu.context.bind().and_then(|()| {
            (errand.mark.iter()).try_for_each(|&it| errand.stream.record(it))?;
            match self.error.get() {
                Some(_) => Ok(()),
                // SAFETY: as above.
                None => unsafe { launch::enqueue(gpu, call, errand.launch, errand.stream) },
            }
        });
        if let Err(error) = result {
            self.error.get_or_init(|| error);
        }
        self.done.store(errand.serial, Release);
    }
}
