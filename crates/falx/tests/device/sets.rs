//! Sets of methods, the aspects that kernels need, and kernel bundles.

use falx::options::{Calls, Contract, DefaultSet, NoIndirectCalls};
use falx::{
    Aspect, Buffer, DeviceCopy, ErrorKind, Kernel, KernelBundle, Object, Queue, Result, Simulator,
};

use crate::support::{assert_fails, compiled_queue, is_compiled, queue};

struct Precise;
struct Extra;
struct Empty;

#[falx::polymorphic]
trait Root {
    fn rough(&self) -> u32;
    fn precise(&self) -> u32;
    fn extra(&self) -> u32;
    /// No class marks this one.
    fn unmarked(&self) -> u32;
}

#[derive(Clone, Copy, DeviceCopy)]
struct Number(f64);

#[derive(Clone, Copy, DeviceCopy)]
struct Small(u8);

/// Errors name it, which they could not once rustc had inlined it.
#[inline(never)]
fn double_root(x: f64) -> u32 {
    x.sqrt() as u32
}

impl Root for Number {
    #[falx::indirectly_callable]
    fn rough(&self) -> u32 {
        (self.0.to_bits() >> 52) as u32
    }
    #[falx::indirectly_callable(Precise)]
    fn precise(&self) -> u32 {
        double_root(self.0)
    }
    #[falx::indirectly_callable(Extra)]
    fn extra(&self) -> u32 {
        self.rough() + 1
    }
    fn unmarked(&self) -> u32 {
        (self.0 * 2.0) as u32
    }
}

impl Root for Small {
    fn rough(&self) -> u32 {
        1
    }
    fn precise(&self) -> u32 {
        self.0.isqrt().into()
    }
    fn extra(&self) -> u32 {
        2
    }
    fn unmarked(&self) -> u32 {
        3
    }
}

/// What one kernel gets from `$call` on an object.
macro_rules! call {
    ($submission:expr, $object:expr, |$it:ident| $call:expr) => {
        (|| -> Result<u32> {
            let (objects, out) = (
                Buffer::<Object<dyn Root>>::from_vec(vec![$object]),
                Buffer::from_vec(vec![0]),
            );
            $submission.single_task((objects.read(), out.write()), |(objects, out)| {
                let $it = &objects[0];
                out[0] = $call;
            })?;
            Ok(out.to_vec()?[0])
        })()
    };
}

fn number() -> Object<dyn Root> {
    Object::new(Number(16.0))
}

fn without(aspect: Aspect) -> Option<Queue> {
    compiled_queue().map(|q| match q.device().has(aspect) {
        true => {
            crate::support::needs_sim();
            Queue::on(&Simulator::new().without(aspect).build()).unwrap()
        }
        false => q,
    })
}

#[test]
fn a_kernel_calls_the_sets_that_it_declares() {
    let q = queue();
    assert_eq!(
        call!(q, number(), |it| it.rough() + it.unmarked()).unwrap(),
        1059
    );
    let several = q
        .with(Calls::<Precise>::new())
        .with(Contract)
        .with(Calls::<Extra>::new());
    let several = several.with(Calls::<DefaultSet>::new());
    assert_eq!(
        call!(several, number(), |it| it.precise() + it.extra()
            - it.rough())
        .unwrap(),
        5
    );
}

#[test]
fn calling_into_an_undeclared_set_names_the_method_and_its_set() {
    let Some(q) = compiled_queue() else { return };
    let precise = |object| call!(q, object, |it| it.precise());
    let words = [
        "Number as device::sets::Root>::precise",
        "set `device::sets::Precise`",
        "Calls::<",
    ];
    assert_fails(precise(number()), ErrorKind::UndeclaredSet, &words);
    // The mark covers one override.
    assert_eq!(precise(Object::new(Small(49))).unwrap(), 7);

    // Declaring a set gives up the default one, though a member may still call into it directly.
    let extra = |also_rough| {
        let objects = Buffer::from_vec(vec![number()]);
        let kernel = move |all: &[Object<dyn Root>]| {
            assert!(all[0].extra() > if also_rough { all[0].rough() } else { 0 })
        };
        q.with(Calls::<Extra>::new())
            .single_task(objects.read(), kernel)?
            .wait()
    };
    extra(false).unwrap();
    assert_fails(
        extra(true),
        ErrorKind::UndeclaredSet,
        &["::rough", "`DefaultSet`"],
    );
}

#[test]
fn declaring_a_set_with_no_members_is_an_error() {
    let Some(q) = compiled_queue() else { return };
    let launch = q.with(Calls::<Empty>::new()).single_task((), |()| {});
    assert_fails(
        launch,
        ErrorKind::KernelNotSupported,
        &["sets::Empty", "no members"],
    );
}

#[test]
fn a_kernel_with_no_indirect_calls_may_say_so() {
    let q = queue();
    let direct = q.with(NoIndirectCalls);
    let result = call!(direct, number(), |it| it
        .downcast_ref::<Number>()
        .map_or(0, Root::precise));
    assert_eq!(result.unwrap(), 4);
}

#[test]
fn a_kernel_needs_the_aspects_of_its_own_code() {
    let Some(q) = without(Aspect::Fp64) else {
        return;
    };
    let launch = q.parallel_for(1, (), |i, ()| {
        assert_eq!(double_root(i as f32 as u8 as f64), 0)
    });
    assert_fails(
        launch,
        ErrorKind::KernelNotSupported,
        &["fp64", "a_kernel_needs_the_aspects"],
    );

    let count = |i: usize, ()| {
        let count = std::sync::atomic::AtomicU64::new(0);
        count.fetch_add(i as u64, std::sync::atomic::Ordering::Relaxed);
    };
    q.parallel_for(1, (), count).unwrap().wait().unwrap();
    let launch = without(Aspect::Atomic64)
        .unwrap()
        .parallel_for(1, (), count);
    assert_fails(launch, ErrorKind::KernelNotSupported, &["atomic64"]);
}

#[test]
fn a_kernel_needs_the_aspects_of_a_declared_set_even_if_it_calls_none() {
    let Some(q) = without(Aspect::Fp64) else {
        return;
    };
    let launch = q.with(Calls::<Precise>::new()).single_task((), |()| {});
    assert_fails(
        launch,
        ErrorKind::KernelNotSupported,
        &["fp64", "`device::sets::double_root`"],
    );
}

#[test]
fn a_kernel_needs_the_aspects_of_the_default_members_that_it_can_reach() {
    #[falx::polymorphic]
    trait Mean {
        fn mean(&self) -> f32;
        fn count(&self) -> u32;
    }
    impl Mean for [f64; 2] {
        #[falx::indirectly_callable]
        fn mean(&self) -> f32 {
            ((self[0] + self[1]) / 2.0) as f32
        }
        #[falx::indirectly_callable]
        fn count(&self) -> u32 {
            2
        }
    }
    let Some(q) = without(Aspect::Fp64) else {
        return;
    };
    // Built on the device that lacks fp64, and its other method called there.
    let slot = Buffer::from_vec(vec![None::<Object<dyn Mean>>]);
    (q.single_task(slot.write(), |slot| slot[0] = Some(Object::new([1.0, 2.0])))).unwrap();
    let count = q.single_task(slot.read(), |slot| assert!(slot[0].unwrap().count() == 2));
    count.unwrap().wait().unwrap();

    let mean = |slot: &[Option<Object<dyn Mean>>]| assert!(slot[0].unwrap().mean() == 1.5);
    assert_fails(
        q.single_task(slot.read(), mean),
        ErrorKind::KernelNotSupported,
        &["fp64", "Mean>::mean"],
    );
    queue()
        .single_task(slot.read(), mean)
        .unwrap()
        .wait()
        .unwrap();
}

#[test]
fn an_unmarked_method_fails_only_when_it_is_called_without_its_aspect() {
    let Some(q) = without(Aspect::Fp64) else {
        return;
    };
    let unmarked = |object| call!(q, object, |it| it.unmarked());
    let error = assert_fails(
        unmarked(number()),
        ErrorKind::KernelNotSupported,
        &["fp64", "Root>::unmarked"],
    );
    assert_eq!(error.work_item(), Some(&[][..]));
    assert_eq!(unmarked(Object::new(Small(0))).unwrap(), 3);
}

fn kernel_in(function: &str) -> Kernel {
    let mut all = Kernel::all().unwrap();
    all.retain(|kernel| kernel.name().contains(&format!("::{function}::")));
    assert_eq!(all.len(), 1, "{all:?}");
    all[0]
}

#[test]
fn a_bundle_holds_what_its_devices_support_and_refuses_the_rest() {
    fn narrow(q: &Queue, bundle: &KernelBundle) -> Result<()> {
        q.with(bundle).single_task((), |()| {})?.wait()
    }
    const LINE: u32 = line!();
    fn wide(q: &Queue, bundle: &KernelBundle) -> Result<()> {
        let kernel = |i: usize, ()| assert!(i as f64 * 0.1 < 1.0);
        q.with(bundle).parallel_for(2, (), kernel)?.wait()
    }
    let (q, kernels) = (queue(), [kernel_in("narrow"), kernel_in("wide")]);
    let bundle = KernelBundle::with_kernels([q.device()], &kernels[..1]).unwrap();
    narrow(&q, &bundle).unwrap();
    assert_fails(
        wide(&q, &bundle),
        ErrorKind::KernelNotSupported,
        &["bundle", "::wide::"],
    );

    let Some(poor) = without(Aspect::Fp64) else {
        return;
    };
    assert_eq!(kernels.map(|it| it.aspects()), [vec![], vec![Aspect::Fp64]]);
    assert_eq!(kernels[1].source(), Some((file!(), LINE + 2)));
    assert_fails(
        kernels[1].check(poor.device()),
        ErrorKind::KernelNotSupported,
        &["fp64"],
    );
    assert_fails(
        KernelBundle::with_kernels([poor.device()], &kernels),
        ErrorKind::KernelNotSupported,
        &["fp64"],
    );

    let both = KernelBundle::with_kernels([q.device(), poor.device()], &kernels).unwrap();
    assert_eq!(
        (both.kernels(q.device()), both.kernels(poor.device())),
        (&kernels[..], &kernels[..1])
    );
    wide(&q, &both).unwrap();
    assert_fails(
        narrow(&poor, &bundle),
        ErrorKind::KernelNotSupported,
        &["bundle"],
    );
    let everything = KernelBundle::new([poor.device()]).unwrap();
    let held = everything.kernels(poor.device());
    assert!(held.contains(&kernels[0]) && !held.contains(&kernels[1]));
}

#[test]
fn every_compiled_kernel_is_listed() {
    if is_compiled() {
        assert_eq!(
            Kernel::all().unwrap().len(),
            crate::support::images().count()
        );
    }
    assert!(Kernel::all().unwrap().len() > 50);
}
