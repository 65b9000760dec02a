//! The runtime's work and memory do not grow with the number of earlier commands. This counts
//! allocations, which unlike time do not depend on the machine, and so needs a process of its own.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use falx::{Buffer, Queue, Result};

static ALLOCATED: AtomicUsize = AtomicUsize::new(0);
static FREED: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: it only passes calls on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        FREED.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promise is the same.
        unsafe { System.dealloc(start, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn live() -> usize {
    let freed = FREED.load(Relaxed);
    ALLOCATED.load(Relaxed) - freed
}

/// One test, since the counts are the whole process's.
#[test]
fn the_runtime_grows_no_faster_than_its_work() -> Result<()> {
    a_submission_costs_the_same_after_many_and_leaves_nothing()?;
    readers_of_many_writers_share_their_edges()
}

/// Each part is written, then each of as many commands reads all of them, and both again.
fn readers_of_many_writers_share_their_edges() -> Result<()> {
    let q = Queue::new()?;
    let bytes_each = |count: usize| -> Result<usize> {
        let (parts, sums) = (
            Buffer::<usize>::zeroed(count)?,
            Buffer::<usize>::zeroed(count)?,
        );
        let before = ALLOCATED.load(Relaxed);
        let held = parts.host_write()?;
        for round in [1, 10] {
            for k in 0..count {
                q.fill(&parts.sub_buffer(k..=k)?, round * k)?;
            }
            for k in 0..count {
                let accessors = (parts.read(), sums.write().range(k..=k));
                q.single_task(accessors, move |(parts, sum)| sum[0] += parts[k])?;
            }
        }
        drop(held);
        q.wait()?;
        let each = (ALLOCATED.load(Relaxed) - before) / count;
        assert_eq!(sums.to_vec()?, Vec::from_iter((0..count).map(|k| 11 * k)));
        Ok(each)
    };
    let (few, many) = (bytes_each(200)?, bytes_each(2000)?);
    assert!(many < few * 3 / 2, "{few} bytes each grew to {many}");
    Ok(())
}

fn a_submission_costs_the_same_after_many_and_leaves_nothing() -> Result<()> {
    const MOST: usize = 100_000;
    let q = Queue::new()?;
    let (input, output) = (Buffer::from_vec(vec![1u32]), Buffer::<u32>::zeroed(MOST)?);
    q.fill(&output, 0)?;
    // Every command reads one buffer, and updates one element or an element of its own.
    for spread in [0, 1] {
        let bytes_each = |count: usize| {
            let before = ALLOCATED.load(Relaxed);
            let held = input.host_write()?;
            for k in 0..count {
                let element = output.write().range(k * spread..=k * spread);
                q.single_task((input.read(), element), |(input, element)| {
                    element[0] += input[0]
                })?;
            }
            drop(held);
            q.wait()
                .map(|()| (ALLOCATED.load(Relaxed) - before) / count)
        };
        bytes_each(1)?;
        let (few, before) = (bytes_each(1000)?, live());
        let many = bytes_each(MOST)?;
        assert!(many < few * 3 / 2, "{few} bytes each grew to {many}");
        let kept = live().saturating_sub(before);
        assert!(kept < 2 * MOST, "{kept} bytes were kept");
    }
    assert_eq!(output.to_vec()?[..2], [MOST as u32 + 1004, 2]);
    Ok(())
}
