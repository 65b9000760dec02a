//! A collection that stores objects class by class.

use std::any::type_name;
use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use falx_image::descriptor::{Base, Class, key};
use falx_image::sections;

use crate::accessor::{GroupedRead, Visit, VisitMut};
use crate::error::error;
use crate::kernel::grouped::{Run, Word};
use crate::{Buffer, Object, Queue, Result};

/// Objects stored class by class, so that neighbouring work-items run the same method.
///
/// Where a GPU's neighbours call different classes, it runs the methods one after another. This
/// collection has work-items [visit](Self::visit) its objects in the order of their classes, while
/// each object keeps the index that it had. Values are packed at their own sizes, with 8 bytes for
/// each object's index on top.
///
/// ```
/// use falx::{Buffer, DeviceCopy, Grouped, Object, Queue};
///
/// #[falx::polymorphic]
/// trait Cost { fn cost(&self) -> u32; }
/// impl Cost for u8 { fn cost(&self) -> u32 { u32::from(*self) } }
/// impl Cost for [u32; 2] { fn cost(&self) -> u32 { self[0] * self[1] } }
///
/// let q = Queue::new()?;
/// let all: Vec<Object<dyn Cost>> = vec![Object::new(1u8), Object::new([2, 3]), Object::new(4u8)];
/// let mut all = Grouped::new(&q, &Buffer::from_vec(all))?;
/// let costs = Buffer::from_vec(vec![0; 3]);
/// q.parallel_for(all.len(), all.visit(costs.write()), |_, (_index, it, cost)| *cost = it.cost())?;
/// assert_eq!(costs.to_vec()?, [1, 6, 4]);
/// assert!(!all.is_empty() && all.value_bytes() >= 10);
///
/// all.regroup(&q, |objects| q.host_task(objects.write(), |objects| objects[0] = Object::new([5, 5])))?;
/// assert!(all.to_objects(&q)?.to_vec()?[0].is::<[u32; 2]>());
/// q.host_task(all.read(), |all| assert_eq!(all[0].cost(), 25))?.wait()?;
/// # Ok::<(), falx::Error>(())
/// ```
pub struct Grouped<D: ?Sized + 'static, const N: usize = 24> {
    values: Buffer<Word>,
    /// Those that are not empty.
    runs: Buffer<Run>,
    /// The index of each slot, and the slot of each index.
    indices: Buffer<u32>,
    slots: Buffer<u32>,
    objects: PhantomData<Object<D, N>>,
}

impl<D: ?Sized + 'static, const N: usize> Grouped<D, N> {
    /// Groups a copy of `objects` on the queue's device. Within a class they keep their order.
    ///
    /// This waits for `objects` and for a count of each class, which decides how much to allocate.
    ///
    /// # Errors
    /// If there are 2³² objects or more, `objects` holds a failure, or `q` is recording.
    #[track_caller]
    pub fn new(q: &Queue, objects: &Buffer<Object<D, N>>) -> Result<Self> {
        q.check_runs_now("grouping")?;
        let len = objects.len();
        if u32::try_from(len).is_err() {
            return Err(error!(
                LimitExceeded,
                "{len} objects cannot be grouped; the limit is {}",
                u32::MAX
            ));
        }
        // A counting sort. Each work-item takes a stretch, and has a counter for each class.
        let mut runs = empty_runs(const { &Base::of::<D>() });
        let stretch = (16 * runs.len()).max(256);
        let (items, width) = (len.div_ceil(stretch), runs.len().max(1));
        let part = move |item: usize| item * stretch..len.min((item + 1) * stretch);

        // The slots hold each object's class, by its place among the runs, until they are known.
        let (counters, slots) = (
            Buffer::<u32>::zeroed(items * width)?,
            Buffer::<u32>::zeroed(len)?,
        );
        let inputs = (objects.read(), Buffer::from_vec(runs.clone()).read());
        let outputs = (counters.write_chunks(width), slots.scatter().discard());
        q.parallel_for(items, (inputs, outputs), move |item, ((objects, classes), (counts, numbers))| {
            for index in part(item) {
                let class = objects[index].class();
                let Ok(number) = classes.binary_search_by_key(&class, |run| run.class) else {
                    panic!("an object holds 0x{class:x}, which is not the id of a class of its trait");
                };
                counts[number] += 1;
                numbers.set(index, number as u32);
            }
        })?;
        let mut counters = counters.to_vec()?;
        let (bytes, filled) = lay_out(&mut runs, &mut counters);

        let grouped = Self {
            values: Buffer::zeroed(bytes.div_ceil(size_of::<Word>()))?,
            runs: Buffer::from_vec(filled),
            indices: Buffer::zeroed(len)?,
            slots,
            objects: PhantomData,
        };
        let inputs = (
            objects.read(),
            Buffer::from_vec(runs).read(),
            Buffer::from_vec(counters).write_chunks(width),
        );
        let values = grouped.values.recast::<u128>().scatter().discard();
        let outputs = (
            values,
            grouped.indices.scatter().discard(),
            grouped.slots.scatter(),
        );
        q.parallel_for(
            items,
            (inputs, outputs),
            move |item, ((objects, classes, next), (values, indices, slots))| {
                for index in part(item) {
                    let (object, number) = (&objects[index], slots.get(index) as usize);
                    let (run, slot) = (&classes[number], next[number]);
                    assert!(
                        object.class() == run.class,
                        "the objects changed while they were being grouped"
                    );
                    next[number] += 1;
                    indices.set(slot as usize, index as u32);
                    slots.set(index, slot);
                    // SAFETY: an object starts with its value. Its class is the one that was counted,
                    // so these bytes are in range and no other object's.
                    unsafe {
                        let to = values.start().add(run.offset_of(slot));
                        to.copy_from_nonoverlapping((&raw const *object).cast(), run.size as usize);
                    }
                }
            },
        )?;
        Ok(grouped)
    }

    /// The number of objects.
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The bytes that the objects' values take.
    pub fn value_bytes(&self) -> usize {
        self.values.len() * size_of::<Word>()
    }

    /// An accessor for a launch over [`len`](Self::len) work-items, that gives each one object.
    ///
    /// The kernel sees the object's index, `&dyn Trait`, and the views of `others`. Those are as the
    /// work-item of that index would have them, so a `write()` gives the object's own element.
    pub fn visit<A>(&self, others: A) -> Visit<D, A> {
        let own = (self.values.read(), (self.runs.read(), self.indices.read()));
        Visit {
            own,
            others,
            objects: PhantomData,
        }
    }

    /// As [`visit`](Self::visit), with `&mut dyn Trait`.
    ///
    /// [`VisitMut`] has an example.
    pub fn visit_mut<A>(&self, others: A) -> VisitMut<D, A> {
        let own = (self.values.write(), (self.runs.read(), self.indices.read()));
        VisitMut {
            own,
            others,
            objects: PhantomData,
        }
    }

    /// An accessor to all the objects, by index.
    pub fn read(&self) -> GroupedRead<D> {
        GroupedRead(
            (self.values.read(), (self.runs.read(), self.slots.read())),
            PhantomData,
        )
    }

    /// Copies the objects back into the order of their indices, on the queue's device.
    ///
    /// # Errors
    /// If the device has no room.
    #[track_caller]
    pub fn to_objects(&self, q: &Queue) -> Result<Buffer<Object<D, N>>> {
        let objects = Buffer::<MaybeUninit<Object<D, N>>>::zeroed(self.len())?;
        q.parallel_for(
            self.len(),
            (self.read(), objects.write()),
            |index, (all, object)| {
                let slot = all.slots[index];
                // SAFETY: the runs describe the values, each of which came from an object of this type.
                object.write(unsafe {
                    let run = Run::of(all.runs, slot);
                    let value = all.values.as_ptr().cast::<u8>().add(run.offset_of(slot));
                    Object::from_parts(run.class, value, run.size as usize)
                });
            },
        )?;
        // If that kernel fails, so does every read of this.
        Ok(objects.recast())
    }

    /// Lets `change` submit kernels that replace objects with others of any class, then groups the
    /// result. If anything fails, the collection stays as it was.
    ///
    /// # Errors
    /// Those of `change`, of its kernels, and of [`new`](Self::new).
    #[track_caller]
    pub fn regroup<T>(
        &mut self,
        q: &Queue,
        change: impl FnOnce(&Buffer<Object<D, N>>) -> Result<T>,
    ) -> Result<T> {
        let objects = self.to_objects(q)?;
        let result = change(&objects)?;
        *self = Self::new(q, &objects)?;
        Ok(result)
    }
}

impl<D: ?Sized + 'static, const N: usize> fmt::Debug for Grouped<D, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Grouped<{}>({} objects)", type_name::<D>(), self.len())
    }
}

/// A run for each class of a trait, by id.
fn empty_runs(base: &Base) -> Vec<Run> {
    let classes = sections::classes().filter(|class| class.base == base.id);
    let mut sizes = Vec::from_iter(classes.map(|it| (Class::short_id(key(it.id)), it.size)));
    sizes.sort_unstable();
    sizes.dedup();
    let run = |(class, size): (u64, usize)| Run {
        class,
        offset: 0,
        size: size as u32,
        first_slot: 0,
    };
    sizes.into_iter().map(run).collect()
}

/// Places the runs one after another, and turns each count into the slot of its first object.
/// Returns the bytes that they take, and those that are not empty.
fn lay_out(runs: &mut [Run], counters: &mut [u32]) -> (usize, Vec<Run>) {
    let (width, mut slot, mut bytes, mut filled) = (runs.len(), 0, 0, Vec::new());
    for (number, run) in runs.iter_mut().enumerate() {
        (run.first_slot, run.offset) = (slot, bytes);
        for counter in counters.iter_mut().skip(number).step_by(width) {
            slot += std::mem::replace(counter, slot);
        }
        if slot > run.first_slot {
            bytes = run.offset_of(slot).next_multiple_of(size_of::<Word>());
            filled.push(*run);
        }
    }
    (bytes, filled)
}
