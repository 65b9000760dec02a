//! Kernels that hold the host's addresses or reach its state. They run on the CPU, and any other
//! device gives an error that names the cause.

use std::any::TypeId;
use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use falx::{Buffer, DeviceCopy, DeviceKind, ErrorKind, Object, Result};

use crate::support::{assert_fails, is_compiled, queue};

fn run(value: impl Fn() -> u32 + Copy + Send + Sync + 'static) -> Result<u32> {
    let out = Buffer::from_vec(vec![0]);
    queue().parallel_for(1, out.write(), move |_, out| *out = value())?;
    Ok(out.to_vec()?[0])
}

#[track_caller]
fn assert_host_only(result: Result<u32>, wanted: u32, kind: ErrorKind, words: &[&str]) {
    if queue().device().kind() == DeviceKind::Cpu || !is_compiled() {
        assert_eq!(result.unwrap(), wanted);
    } else {
        assert_fails(result, kind, words);
    }
}

#[test]
fn captured_addresses_are_refused_by_name() {
    #[derive(Clone, Copy)]
    struct Settings {
        scale: u32,
        inner: (u8, [Source; 1]),
    }
    #[derive(Clone, Copy)]
    enum Source {
        Inline(u32),
        Table(&'static [u32]),
    }
    let refused =
        |result, words: &[&str]| assert_host_only(result, 5, ErrorKind::KernelNotSupported, words);

    let literal = "hello";
    refused(
        run(move || literal.chars().count() as u32),
        &["host address", "literal`"],
    );
    let leaked: &'static u32 = Box::leak(Box::new(5));
    refused(run(move || *leaked), &["leaked`"]);
    let object: &'static (dyn Fn() -> u32 + Sync) = &|| 5;
    refused(run(move || 10 - object()), &["value.object"]);
    let pointer: Option<fn() -> u32> = Some(|| 5);
    refused(run(move || pointer.map_or(0, |it| it())), &["pointer.Some"]);
    for source in [Source::Table(&[5]), Source::Inline(5)] {
        let settings = Settings {
            scale: 1,
            inner: (0, [source]),
        };
        let read = |settings: Settings| match settings.inner.1[0] {
            Source::Inline(value) => value * settings.scale,
            Source::Table(values) => values[0],
        };
        refused(run(move || read(settings)), &["settings.inner.1.Table"]);
    }
}

#[test]
fn captures_that_only_look_like_addresses_are_accepted() {
    fn five() -> u32 {
        5
    }
    let (item, id, number) = (five, TypeId::of::<u8>(), 0x7fff_1234_5678_usize);
    let (marker, none) = (std::marker::PhantomData::<&'static str>, [""; 0]);
    let value = move || {
        let (_, nothing) = std::hint::black_box((marker, none));
        item() + u32::from(id == TypeId::of::<u8>()) + (number % 2 + nothing.len()) as u32
    };
    assert_eq!(run(value).unwrap(), 6);
}

#[test]
fn mutable_and_lazy_statics_are_the_hosts_or_an_error() {
    static COUNT: AtomicU32 = AtomicU32::new(1);
    static THROUGH: [&AtomicU32; 1] = [&COUNT];
    static LAZY: LazyLock<u32> = LazyLock::new(|| 9);
    thread_local!(static LOCAL: Cell<u32> = const { Cell::new(4) });
    COUNT.store(7, Ordering::Relaxed);
    let kind = ErrorKind::HostOnly;
    assert_host_only(
        run(|| COUNT.load(Ordering::Relaxed)),
        7,
        kind,
        &["mutable static", "::COUNT`"],
    );
    assert_host_only(
        run(|| THROUGH[0].load(Ordering::Relaxed)),
        7,
        kind,
        &["::COUNT`"],
    );
    assert_host_only(run(|| *LAZY), 9, kind, &["::LAZY`"]);
    assert_host_only(run(|| LOCAL.get()), 4, kind, &["thread-local", "::LOCAL`"]);
}

#[test]
fn the_operating_system_is_named_with_the_calls_that_lead_there() {
    unsafe extern "C" {
        safe fn getpid() -> i32;
    }
    const LINE: u32 = line!();
    #[inline(never)]
    fn helper() -> u32 {
        std::fs::exists("/").is_ok().into()
    }
    fn assembly() -> u32 {
        // SAFETY: it does nothing.
        unsafe { std::arch::asm!("nop") };
        1
    }
    let (kind, place) = (
        ErrorKind::HostOnly,
        format!("::helper` at {}:{}", file!(), LINE + 3),
    );
    assert_host_only(
        run(helper),
        1,
        kind,
        &["std::fs::exists", "needs files", &place, "help: "],
    );
    assert_host_only(
        run(|| std::thread::spawn(|| 2).join().unwrap()),
        2,
        kind,
        &["needs threads"],
    );
    assert_host_only(
        run(|| getpid() as u32),
        std::process::id(),
        kind,
        &["foreign function `getpid`"],
    );
    assert_host_only(run(assembly), 1, kind, &["inline assembly `nop`"]);
}

#[test]
fn a_method_that_needs_the_host_fails_only_when_it_is_called() {
    #[falx::polymorphic]
    trait Setting {
        fn get(&self) -> u32;
    }
    #[derive(Clone, Copy, DeviceCopy)]
    struct Fixed(u32);
    #[derive(Clone, Copy, DeviceCopy)]
    struct FromProcess;
    impl Setting for Fixed {
        fn get(&self) -> u32 {
            self.0
        }
    }
    impl Setting for FromProcess {
        fn get(&self) -> u32 {
            std::process::id()
        }
    }
    let get = |setting: Object<dyn Setting>| run(move || setting.get());
    let words = ["std::process::id", "FromProcess"];
    assert_host_only(
        get(Object::new(FromProcess)),
        std::process::id(),
        ErrorKind::HostOnly,
        &words,
    );
    assert_eq!(get(Object::new(Fixed(3))).unwrap(), 3);
}

#[test]
fn a_resident_without_the_allocator_runs_only_on_the_cpu() -> Result<()> {
    let (q, text) = (queue(), falx::Resident::new(String::from("a")));
    let event = q.single_task(text.write(), |text| text.push('b'));
    if q.device().kind() == DeviceKind::Cpu || !is_compiled() {
        assert_eq!(text.into_inner()?, "ab");
        return Ok(());
    }
    let lines = [
        "#[global_allocator]\n",
        "static HEAP: falx::Heap = falx::Heap::new();",
    ];
    assert_fails(event, ErrorKind::KernelNotSupported, &lines);
    assert_eq!(text.into_inner()?, "a");
    Ok(())
}
