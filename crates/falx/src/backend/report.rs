//! Turns what a kernel left behind into errors and text.

use std::fmt::Write;
use std::panic::Location;

use falx_image::catalog::{Obstacle, ObstacleKind};
use falx_image::failure::{Cause, Report};
use falx_image::output::Printed;

use super::{Call, Label};
use crate::error::error;
use crate::kernel::fold::unravel;
use crate::{Error, ErrorKind};

impl Call {
    /// The error for a work-item's failure, in a launch that had `stack` bytes for recursion.
    pub fn error(&self, report: &Report, stack: usize) -> Error {
        let Report { detail, .. } = *report;
        let (kind, what) = match report.cause {
            Cause::Panic => {
                let line = self.line(report.line);
                (
                    ErrorKind::Panic,
                    panicked(&Report {
                        line,
                        ..report.clone()
                    }),
                )
            }
            Cause::Returned => (
                ErrorKind::Returned,
                format!("returned an error: {}", report.message),
            ),
            Cause::Obstacle => {
                let images = self.kernel.images();
                let obstacle = images.and_then(|images| images.obstacles.get(detail as usize));
                reached(obstacle)
            }
            Cause::StackOverflow => (
                ErrorKind::StackOverflow,
                format!(
                    "recursed past its stack of {stack} bytes; \
                     ask for more with `q.with(StackSize(bytes))`"
                ),
            ),
            Cause::HeapExhausted if self.mirror != 0 && self.sizes.heap == 0 => (
                ErrorKind::HeapExhausted,
                format!("found no room for {detail} bytes, because the device is full"),
            ),
            Cause::HeapExhausted => (
                ErrorKind::HeapExhausted,
                format!(
                    "found no room for {detail} bytes in a heap of {}; \
                     ask for more with `q.with(HeapSize(bytes))`",
                    self.sizes.heap
                ),
            ),
            Cause::UnknownCallee => (
                ErrorKind::UnknownCallee,
                format!("called through the id {detail:#x}, which names no class or function"),
            ),
            Cause::Mismatch => (
                ErrorKind::Deadlock,
                "waits for a work-item of its sub-group that waits in a barrier or an operation \
                 of another kind; make the whole sub-group call the same ones"
                    .into(),
            ),
            Cause::Stray => (
                ErrorKind::InvalidPointer,
                format!(
                    "followed an address{} that did not reach the device. Only blocks of Rust's heap, \
                     statics and constants are copied, and not a memory map or what C has allocated",
                    self.site(detail)
                ),
            ),
            Cause::HostAtomic => (
                ErrorKind::HostOnly,
                format!(
                    "used an atomic or a lock{} that the host may be using too, which only `cpu` can do. \
                     Use a buffer's `atomic()`, a reduction, or `get_mut` on what the work-item writes",
                    self.site(detail)
                ),
            ),
            Cause::Incomplete => (
                ErrorKind::HostOnly,
                format!(
                    "used a `Once`, `OnceLock` or `LazyLock`{} that was not complete at the launch; \
                     initialize it on the host first",
                    self.site(detail)
                ),
            ),
            Cause::Misaligned => {
                let label = &self.label;
                return error!(
                    Panic,
                    "the {label} made a misaligned access, which a GPU would not survive; \
                     unless it has `unsafe` code, this is a fault of falx's compiler"
                );
            }
        };
        let id = self.item_id(report.item as usize);
        let message = (report.cause == Cause::Panic).then(|| report.message.clone());
        self.failure(id, kind, &what).with_panic_message(message)
    }

    /// The global id of the work-item with this row-major index, also if a thread runs several.
    pub fn item_id(&self, index: usize) -> [usize; 3] {
        unravel(self.folded.unwrap_or(self.range), index, 3)
    }

    /// The source line for one that a work-item has reported.
    fn line(&self, reported: u32) -> u32 {
        self.kernel
            .images()
            .map_or(reported, |it| it.line(reported))
    }

    /// Where in the source a work-item's location is.
    pub fn place(&self, at: &Location<'_>) -> String {
        format!("{}:{}:{}", at.file(), self.line(at.line()), at.column())
    }

    /// Words that say where one of a mirrored kernel's sites is.
    fn site(&self, index: u64) -> String {
        let mirrored = self.kernel.images().and_then(|it| it.mirrored.as_ref());
        let source = mirrored.and_then(|it| it.sites.get(index as usize)?.as_ref());
        source.map_or_else(String::new, |source| format!(" at {source}"))
    }

    /// The error for the work-item with this global id, which did `what`.
    pub fn failure(&self, id: [usize; 3], kind: ErrorKind, what: &str) -> Error {
        let (label, dimensions) = (&self.label, self.kernel.descriptor.dimensions);
        match dimensions {
            0 => Error::new(kind, format!("the {label} {what}")),
            _ => Error::new(
                kind,
                format!("{} of the {label} {what}", self.name_item(id)),
            ),
        }
        .in_work_item(&self.as_seen(id)[3 - dimensions..])
    }

    /// The id that the kernel was given for the work-item with this global id.
    fn as_seen(&self, id: [usize; 3]) -> [usize; 3] {
        let start = self.start.as_deref().unwrap_or(&[0; 3]);
        std::array::from_fn(|axis| start[axis] + id[axis])
    }

    pub fn name_item(&self, id: [usize; 3]) -> String {
        match &self.as_seen(id)[3 - self.kernel.descriptor.dimensions..] {
            [index] => format!("work-item {index}"),
            id => format!("work-item {id:?}"),
        }
    }

    /// Prints what the launch left in a device's print buffer. `read` fills a slice from the start of that, and is asked
    /// for no more than it has.
    #[cfg(any(feature = "cuda", feature = "opencl", feature = "vulkan"))]
    pub fn read_and_print(
        &self,
        read: impl Fn(&mut [u8]) -> crate::Result<()>,
    ) -> crate::Result<()> {
        use falx_image::output::{COUNT_SIZE, size_wanted};
        let mut count = [0; COUNT_SIZE];
        read(&mut count)?;
        let mut buffer = vec![0; size_wanted(count).min(self.output_size())];
        read(&mut buffer)?;
        self.print(&buffer);
        Ok(())
    }

    /// Prints the contents of the launch's print buffer.
    pub fn print(&self, buffer: &[u8]) {
        let printed = Printed::decode(buffer);
        if let Some(withheld) = &self.withheld {
            return withheld.lock().push(printed);
        }
        let print = || show(&printed, &self.label, self.sizes.output);
        match &self.console {
            Some(console) => console.run(print),
            None => print(),
        }
    }
}

/// Prints what a kernel has put in a buffer of `size` bytes.
pub(crate) fn show(printed: &Printed, label: &Label, size: usize) {
    print!("{}", printed.stdout);
    eprint!("{}", printed.stderr);
    if let Some(needed) = printed.size_needed {
        eprintln!(
            "falx: the {label} printed more than its buffer of {size} bytes holds, so lines are \
             missing; use `q.with(PrintBufferSize({needed}))`"
        );
    }
}

/// Describes a panic as the standard library does.
pub(super) fn panicked(report: &Report) -> String {
    let Report {
        file,
        line,
        column,
        message,
        ..
    } = report;
    if file.is_empty() {
        format!("panicked: {message}")
    } else {
        format!("panicked at {file}:{line}:{column}: {message}")
    }
}

fn reached(obstacle: Option<&Obstacle>) -> (ErrorKind, String) {
    let Some(Obstacle {
        kind,
        what,
        help,
        chain,
        ..
    }) = obstacle
    else {
        return (
            ErrorKind::HostOnly,
            "reached code that only the host can run".into(),
        );
    };
    let (kind, mut text) = match kind {
        ObstacleKind::HostOnly => (
            ErrorKind::HostOnly,
            format!("reached {what}; only the host can run that"),
        ),
        ObstacleKind::UndeclaredSet => (ErrorKind::UndeclaredSet, format!("called {what}")),
        ObstacleKind::MissingAspect { aspect, .. } => (
            ErrorKind::KernelNotSupported,
            format!("reached `{what}`, which needs {aspect}, on a device without it"),
        ),
    };
    for frame in chain {
        let _ = write!(text, "\n  through `{}`", frame.function);
        if let Some(source) = &frame.source {
            let _ = write!(text, " at {source}");
        }
    }
    (kind, text + "\n  help: " + help)
}
