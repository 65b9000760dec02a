//! What [`Queue::with`](crate::Queue::with) takes: the types here, events to wait for, and a
//! [`KernelBundle`].
//!
//! ```
//! use falx::options::{FastMath, Name};
//! # let q = falx::Queue::new()?;
//! # let x = falx::Buffer::from_vec(vec![4.0f32]);
//! let first = q.single_task((), |()| {})?;
//! q.with(&first).with(Name("roots")).with(FastMath)
//!     .parallel_for(x.len(), x.write(), |_, x| *x = x.sqrt())?;
//! assert!((x.to_vec()?[0] - 2.0).abs() < 0.001);
//! # Ok::<(), falx::Error>(())
//! ```

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;

use falx_image::calls;
use falx_image::descriptor::FloatMode;

use crate::{Event, KernelBundle};
#[doc(inline)]
pub use falx_image::calls::DefaultSet;
use sealed::{Config, Settings, Then};

pub(crate) mod sealed {
    use std::sync::Arc;

    use super::FloatMode;
    use crate::Event;
    use crate::backend::Sizes;

    /// The options that the compiler has to know, as a type.
    pub trait Config: 'static {
        const FLOAT_MODE: FloatMode;
        /// Zero for the device's own.
        const SUB_GROUP_SIZE: usize;
        const CALLS: falx_image::calls::Calls;
        const IS_BUILT_IN: bool;
        const IS_SITE: bool = false;
    }

    /// The options `C`, and then the option `O`.
    #[derive(Clone, Copy, Debug)]
    pub struct Then<C, O>(std::marker::PhantomData<(C, O)>);

    /// No options.
    #[derive(Clone, Copy, Debug)]
    pub struct Plain;

    impl Config for Plain {
        const FLOAT_MODE: FloatMode = FloatMode::Strict;
        const SUB_GROUP_SIZE: usize = 0;
        const CALLS: falx_image::calls::Calls = falx_image::calls::Calls::DEFAULT;
        const IS_BUILT_IN: bool = false;
    }

    /// The options that only the runtime has to know.
    #[derive(Clone, Debug, Default)]
    pub struct Settings {
        pub(crate) name: Option<Arc<str>>,
        pub(crate) after: Vec<Event>,
        pub(crate) sizes: Sizes,
        pub(crate) bundle: Option<crate::KernelBundle>,
    }

    /// The option that marks a kernel as [falx's own](falx_image::descriptor::Kernel::is_built_in). Programs
    /// cannot name it.
    #[derive(Clone, Copy, Debug)]
    pub struct BuiltIn;

    pub trait Apply {
        fn apply(self, settings: &mut Settings);
    }
}

/// An option for one command. `C` stands for the earlier options that the compiler has to know.
///
/// ```
/// use falx::options::Name;
/// # let q = falx::Queue::new()?;
/// let data = falx::Buffer::from_vec(vec![0; 2]);
/// let earlier = q.host_task((), |()| println!("ready"))?;
/// q.with(&earlier).with(Name("ones")).fill(&data, 1)?.wait()?; // An event and a name are both options.
/// assert!(earlier.is_complete());
/// # Ok::<(), falx::Error>(())
/// ```
pub trait LaunchOption<C>: sealed::Apply {
    /// Stands for those options and this one.
    type Config: Config;
}

macro_rules! run_time_option {
    ($([$($generics:tt)*] $Type:ty, |$option:pat_param, $settings:ident| $apply:expr;)+) => {$(
        impl<$($generics)*> sealed::Apply for $Type {
            fn apply(self, $settings: &mut Settings) {
                let $option = self;
                $apply;
            }
        }

        impl<C: Config, $($generics)*> LaunchOption<C> for $Type {
            type Config = C;
        }
    )+};
}

/// Names the command in errors and traces, beside the place where it is submitted.
///
/// ```
/// use falx::options::Name;
/// # let q = falx::Queue::new()?;
/// let task = q.with(Name("load the mesh")).host_task((), |()| Err("no such file".into()))?;
/// assert!(task.wait().unwrap_err().to_string().contains("load the mesh"));
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Name<S>(pub S);

/// The bytes of stack that each work-item may use for recursion. The default is 1 MiB on `cpu`,
/// 32 KiB on `opencl` and `vulkan`, and 8 KiB elsewhere: a GPU sets this much aside for every thread that it can hold.
///
/// ```
/// use falx::options::StackSize;
/// # let q = falx::Queue::new()?;
///
/// fn fibonacci(n: u32) -> u32 {
///     if n < 2 { n } else { fibonacci(n - 1) + fibonacci(n - 2) }
/// }
///
/// let x = falx::Buffer::from_vec(vec![10]);
/// q.with(StackSize(16 << 10)).parallel_for(1, x.write(), |_, x| *x = fibonacci(*x))?;
/// assert_eq!(x.to_vec()?, [55]);
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct StackSize(pub usize);

/// The bytes that a launch's work-items may have allocated at once. The default is 64 MiB.
///
/// ```
/// use falx::options::HeapSize;
/// # let q = falx::Queue::new()?;
/// let x = falx::Buffer::from_vec(vec![2, 3]);
/// q.with(HeapSize(1 << 20)).parallel_for(2, x.write(), |_, x| *x = vec![*x; *x].iter().sum())?;
/// assert_eq!(x.to_vec()?, [4, 9]);
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct HeapSize(pub usize);

/// The bytes that a launch may print, with some overhead for each piece. The default is 1 MiB, and the most 16 GiB.
///
/// ```
/// use falx::options::PrintBufferSize;
/// # let q = falx::Queue::new()?;
/// let printed = q.with(PrintBufferSize(8 << 20)).single_task((), |()| println!("hello"))?;
/// assert!(printed.wait().is_ok());
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct PrintBufferSize(pub usize);

/// Lets a device take subnormal numbers for zero, as operands and as results, if keeping them would be
/// slower. Only some `vulkan` devices do. [`FastMath`] allows this too.
///
/// ```
/// # let q = falx::Queue::new()?;
/// let x = falx::Buffer::from_vec(vec![3.0, f32::MIN_POSITIVE]);
/// q.with(falx::options::FlushSubnormals).parallel_for(2, x.write(), |_, x| *x *= 0.5)?;
/// let x = x.to_vec()?;
/// assert!(x[0] == 1.5 && (x[1] == 0.0 || x[1] == f32::MIN_POSITIVE / 2.0));
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct FlushSubnormals;

run_time_option! {
    [] FlushSubnormals, |_, settings| settings.sizes.may_flush = true;
    [S: AsRef<str>] Name<S>, |Name(name), settings| settings.name = Some(name.as_ref().into());
    [] StackSize, |StackSize(bytes), settings| settings.sizes.stack = Some(bytes);
    [] HeapSize, |HeapSize(bytes), settings| settings.sizes.heap = bytes;
    [] PrintBufferSize, |PrintBufferSize(bytes), settings| settings.sizes.output = bytes;
    [] &KernelBundle, |bundle, settings| settings.bundle = Some(bundle.clone());
    [] Event, |event, settings| settings.after.push(event);
    [] &Event, |event, settings| settings.after.push(event.clone());
    [] &[Event], |events, settings| settings.after.extend_from_slice(events);
    [] &Vec<Event>, |events, settings| settings.after.extend_from_slice(events);
    [const N: usize] [&Event; N], |events, settings| settings.after.extend(events.into_iter().cloned());
}

/// An option that changes one or more of the constants of [`Config`].
macro_rules! compile_time_option {
    ([$($generics:tt)*] $Type:ty, $float_mode:expr, $sub_group_size:expr, $calls:expr) => {
        impl<C: Config, $($generics)*> Config for Then<C, $Type> {
            const FLOAT_MODE: FloatMode = $float_mode;
            const SUB_GROUP_SIZE: usize = $sub_group_size;
            const CALLS: calls::Calls = $calls;
            const IS_BUILT_IN: bool = C::IS_BUILT_IN;
        }

        impl<$($generics)*> sealed::Apply for $Type {
            fn apply(self, _: &mut Settings) {}
        }

        impl<C: Config, $($generics)*> LaunchOption<C> for $Type {
            type Config = Then<C, Self>;
        }
    };
}

impl<C: Config> Config for Then<C, sealed::BuiltIn> {
    const FLOAT_MODE: FloatMode = C::FLOAT_MODE;
    const SUB_GROUP_SIZE: usize = C::SUB_GROUP_SIZE;
    const CALLS: calls::Calls = C::CALLS;
    const IS_BUILT_IN: bool = true;
}

impl sealed::Apply for sealed::BuiltIn {
    fn apply(self, _: &mut Settings) {}
}

impl<C: Config> LaunchOption<C> for sealed::BuiltIn {
    type Config = Then<C, Self>;
}

/// Requires [sub-groups](crate::SubGroup) of `N` work-items in a kernel over an
/// [`NdRange`](crate::NdRange). Submission refuses a size that the device
/// [does not have](crate::Limits::sub_group_sizes).
///
/// ```
/// use falx::{Buffer, NdRange, options::SubGroupSize};
/// # let q = falx::Queue::new()?;
/// if q.device().limits().sub_group_sizes.contains(&32) {
///     let lanes = Buffer::from_vec(vec![0; 64]);
///     q.with(SubGroupSize::<32>).parallel_for(NdRange::new(64, 64), lanes.write(), |item, lane| {
///         *lane = item.sub_group().local_id()
///     })?;
///     assert_eq!(lanes.to_vec()?[30..34], [30, 31, 0, 1]);
/// }
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct SubGroupSize<const N: usize>;

compile_time_option!([const N: usize] SubGroupSize<N>, C::FLOAT_MODE, {
    assert!(N != 0, "a sub-group has at least one work-item");
    N
}, C::CALLS);

macro_rules! float_mode {
    ($($(#[$doc:meta])* $name:ident = $mode:ident;)+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        compile_time_option!([] $name, FloatMode::$mode, C::SUB_GROUP_SIZE, C::CALLS);
    )+};
}

float_mode! {
    /// Floating point as Rust defines it, with the same bits on every device. This is the default.
    ///
    /// ```
    /// # let q = falx::Queue::new()?;
    /// let x = falx::Buffer::from_vec(vec![0.1f32]);
    /// q.with(falx::options::Strict).parallel_for(1, x.write(), |_, x| *x = *x * 10.0 - 1.0)?;
    /// assert_eq!(x.to_vec()?, [0.1f32 * 10.0 - 1.0]);
    /// # Ok::<(), falx::Error>(())
    /// ```
    Strict = Strict;
    /// Lets a multiplication and an addition round once, as CUDA does by default.
    ///
    /// ```
    /// # let q = falx::Queue::new()?;
    /// let x = falx::Buffer::from_vec(vec![0.1f32]);
    /// q.with(falx::options::Contract).parallel_for(1, x.write(), |_, x| *x = *x * 10.0 - 1.0)?;
    /// assert!([0.0, 0.1f32.mul_add(10.0, -1.0)].contains(&x.to_vec()?[0]));
    /// # Ok::<(), falx::Error>(())
    /// ```
    Contract = Contract;
    /// [`Contract`], and also reassociation and approximate division, roots and functions.
    ///
    /// ```
    /// # let q = falx::Queue::new()?;
    /// let x = falx::Buffer::from_vec(vec![3.0f32]);
    /// q.with(falx::options::FastMath).parallel_for(1, x.write(), |_, x| *x = 1.0 / *x)?;
    /// assert!((x.to_vec()?[0] - 0.3333).abs() < 0.001);
    /// # Ok::<(), falx::Error>(())
    /// ```
    FastMath = Fast;
}

/// Declares that the kernel calls the methods marked
/// [`#[indirectly_callable(Set)]`](crate::indirectly_callable), and so needs their aspects.
///
/// Give it once for each set. A kernel that declares none may call the [`DefaultSet`]; one that
/// declares others must name that too. Any kernel may call methods that have no mark.
///
/// ```
/// use falx::options::{Calls, DefaultSet};
/// # let q = falx::Queue::new()?;
///
/// struct Audio;
///
/// #[falx::polymorphic]
/// trait Effect { fn apply(&self, sample: i32) -> i32; }
///
/// impl Effect for i32 {
///     #[falx::indirectly_callable(Audio)]
///     fn apply(&self, sample: i32) -> i32 { self * sample }
/// }
///
/// let (gain, samples) = (falx::Object::<dyn Effect>::new(3), falx::Buffer::from_vec(vec![1, 2]));
/// q.with(Calls::<Audio>::new()).with(Calls::<DefaultSet>::new())
///     .parallel_for(2, samples.write(), move |_, sample| *sample = gain.apply(*sample))?;
/// assert_eq!(samples.to_vec()?, [3, 6]);
/// # Ok::<(), falx::Error>(())
/// ```
pub struct Calls<Set: ?Sized>(PhantomData<fn(&Set)>);

impl<Set: ?Sized> Calls<Set> {
    /// The option.
    pub const fn new() -> Self {
        Self(PhantomData)
    }
}

impl<Set: ?Sized> Default for Calls<Set> {
    fn default() -> Self {
        Self::new()
    }
}

impl<Set: ?Sized> Clone for Calls<Set> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Set: ?Sized> Copy for Calls<Set> {}

impl<Set: ?Sized> fmt::Debug for Calls<Set> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Calls<{}>", type_name::<Set>())
    }
}

/// Promises that the kernel calls nothing through `dyn` or a function pointer. If such a call
/// remains after inlining, `cargo falx` fails the build and names it.
///
/// ```
/// # let q = falx::Queue::new()?;
/// let ids = falx::Buffer::from_vec(vec![0; 3]);
/// q.with(falx::options::NoIndirectCalls).parallel_for(3, ids.write(), |i, id| *id = i)?;
/// assert_eq!(ids.to_vec()?, [0, 1, 2]);
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct NoIndirectCalls;

/// Makes the kernel's indirect calls through real function pointers, with the methods of each set
/// in an image of their own, on a device with [`Aspect::FunctionPointers`](crate::Aspect).
///
/// The results are the same. Other devices use switches, as all do by default, and so does a kernel
/// that would have more than 20 pointers in one image.
///
/// ```
/// use falx::{Buffer, FnPtr, options::FunctionPointers};
/// # let q = falx::Queue::new()?;
/// let (step, x) = (FnPtr::<dyn Fn(i32) -> i32>::new(|x: i32| x / 2), Buffer::from_vec(vec![2, 4]));
/// q.with(FunctionPointers).parallel_for(2, x.write(), move |_, x| *x = step(*x))?;
/// assert_eq!(x.to_vec()?, [1, 2]);
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct FunctionPointers;

compile_time_option!([] FunctionPointers, C::FLOAT_MODE, C::SUB_GROUP_SIZE, calls::Calls { by_pointer: 1, ..C::CALLS });
compile_time_option!([Set: ?Sized + 'static] Calls<Set>, C::FLOAT_MODE, C::SUB_GROUP_SIZE, C::CALLS.and_set::<Set>());
compile_time_option!([] NoIndirectCalls, C::FLOAT_MODE, C::SUB_GROUP_SIZE, calls::Calls { direct_only: 1, ..C::CALLS });
