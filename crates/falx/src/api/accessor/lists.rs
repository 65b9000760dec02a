//! The accessors of a list. Each is one accessor of its elements and one of its length.

use super::unchecked::Unchecked;
use super::{Accessors, Atomic, Binder, Read, cut, sealed};
use crate::graph::Mode;
use crate::kernel::position::Position;
use crate::kernel::raw::{Raw, shared, slice};
use crate::{Appender, DeviceCopy, List, Result};

/// Made by [`List::append`].
///
/// ```
/// # let q = falx::Queue::new()?;
/// let list = falx::List::with_capacity(10)?;
/// q.host_task(list.append(), |list| list.push(7))?;
/// assert_eq!(list.to_vec()?, [7]);
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "an accessor does nothing until it is given to a command"]
pub struct Append<T: DeviceCopy>(pub(crate) List<T>);

/// Made by [`List::read`].
///
/// ```
/// # let q = falx::Queue::new()?;
/// let list = falx::List::<i32>::with_capacity(10)?;
/// q.host_task(list.append(), |list| list.push(7))?;
/// q.host_task(list.read(), |elements| assert_eq!(elements, [7]))?.wait()?;
/// # Ok::<(), falx::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "an accessor does nothing until it is given to a command"]
pub struct ListRead<T: DeviceCopy>(pub(crate) List<T>);

impl<T: DeviceCopy> sealed::Sealed for Append<T> {}

impl<R, T: DeviceCopy> Accessors<R> for Append<T> {
    type View<'a> = Appender<'a, T>;
    type Raw = (Raw<1>, Raw<1>);
    type Carried = ();

    fn bind(self, binder: &mut Binder) -> Result<Self::Raw> {
        let List { room, len } = self.0;
        let parts = (Unchecked::new(&room, Mode::Write), len.atomic());
        binder.as_one(|binder| Accessors::<R>::bind(parts, binder))
    }

    #[inline(always)]
    fn declare(raw: Self::Raw) -> Self::Raw {
        <(Unchecked<T>, Atomic<usize>) as Accessors<R>>::declare(raw)
    }

    #[inline(always)]
    unsafe fn view<'a>((room, len): &mut Self::Raw, position: &Position) -> Self::View<'a> {
        // SAFETY: both were bound for this accessor alone, and a list's length has one element.
        unsafe { Appender::new(<Atomic<usize> as Accessors<R>>::view(len, position), *room) }
    }
}

impl<T: DeviceCopy> sealed::Sealed for ListRead<T> {}

impl<R, T: DeviceCopy> Accessors<R> for ListRead<T> {
    type View<'a> = &'a [T];
    cut!(Allowed, |it| it.0.room.window.bytes_on_device());
    type Raw = (Raw<1>, Raw<1>);
    type Carried = ();

    fn bind(self, binder: &mut Binder) -> Result<Self::Raw> {
        let List { room, len } = self.0;
        binder.as_one(|binder| Accessors::<R>::bind((room.read(), len.read()), binder))
    }

    #[inline(always)]
    fn declare(raw: Self::Raw) -> Self::Raw {
        <(Read<T>, Read<usize>) as Accessors<R>>::declare(raw)
    }

    #[inline(always)]
    unsafe fn view<'a>((room, len): &mut Self::Raw, _: &Position) -> &'a [T] {
        // SAFETY: nothing writes the list while the command runs, and every push that found room stored its
        // element.
        unsafe {
            let pushes = *shared(len.start.cast::<usize>());
            slice(room.start.cast(), pushes.min(room.shape[0]))
        }
    }
}
