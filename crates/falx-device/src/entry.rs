//! The outermost functions of an image. A target's own entry point calls [`grid`] or [`run`],
//! or for a kernel with work-groups [`group_grid`] or [`run`].
//!
//! Only code inside [`item`] can use the intrinsics that report a failure, so nothing else here may
//! panic.

use std::sync::atomic::Ordering::Relaxed;

use falx_image::group::Member;
use falx_image::launch::{Launch, Work};

use crate::fail::status_word;
use crate::intrinsics::{grid_id, group_id, group_size, is_inside, kernel, local_id, local_memory};

/// Runs one work-item. Inside it, the intrinsics `launch`, `item_index` and `frame` give the first
/// three parameters.
///
/// # Safety
/// The arguments are those of the kernel, and the id is in the launch's range and is run once.
#[inline(never)]
#[expect(clippy::too_many_arguments, reason = "targets pass them as values")]
pub unsafe fn item(
    launch: &Launch,
    _index: u64,
    _frame: *mut u8,
    arguments: *const u8,
    plane: usize,
    row: usize,
    column: usize,
    member: &Member,
) {
    let mut work = Work {
        id: [plane, row, column],
        count: 1,
        member: *member,
    };
    // SAFETY: by the caller's promise.
    unsafe { kernel(arguments, launch, &mut work) }
}

#[inline(always)]
pub(crate) fn index_of(launch: &Launch, [plane, row, column]: [usize; 3]) -> u64 {
    ((plane * launch.range[1] + row) * launch.range[2] + column) as u64
}

/// Runs this GPU thread's work-item, if it has one and no gate has failed.
///
/// # Safety
/// The arguments are those of the kernel, whose range has `dimensions`.
#[inline(never)]
pub unsafe fn grid(arguments: *const u8, launch: &Launch, frame: *mut u8, dimensions: usize) {
    let along = |axis: usize| match axis + dimensions >= 3 {
        true => is_inside(launch, axis).then(|| launch.origin[axis] + grid_id(axis)),
        false => Some(0),
    };
    let (Some(plane), Some(row), Some(column)) = (along(0), along(1), along(2)) else {
        return;
    };
    // SAFETY: each thread has its own id, which was checked above.
    unsafe {
        gated(
            arguments,
            launch,
            frame,
            [plane, row, column],
            &Member::NONE,
        )
    }
}

/// [`grid`] for a range of one dimension, which may have more work-items than there are threads.
/// The thread then also runs those that lie whole [strides](Launch::stride) after its first.
///
/// # Safety
/// As for [`grid`].
#[inline(never)]
pub unsafe fn strided_grid(arguments: *const u8, launch: &Launch, frame: *mut u8, _: usize) {
    let mut id = launch.origin[2] + grid_id(2);
    if !is_inside(launch, 2) || is_stopped(launch) {
        return;
    }
    loop {
        // SAFETY: each thread has its own ids, which are checked.
        unsafe { item(launch, id as u64, frame, arguments, 0, 0, id, &Member::NONE) };
        id = id.wrapping_add(launch.stride);
        if id >= launch.range[2] {
            return;
        }
    }
}

/// [`strided_grid`], with a copy of the code for the first work-item. The others reuse what it has loaded
/// and checked, which the optimizer could not move out of the loop.
///
/// # Safety
/// As for [`grid`].
#[inline(never)]
pub unsafe fn peeled_grid(arguments: *const u8, launch: &Launch, frame: *mut u8, _: usize) {
    let mut id = launch.origin[2] + grid_id(2);
    if !is_inside(launch, 2) || is_stopped(launch) {
        return;
    }
    // SAFETY: each thread has its own ids, which are checked.
    let run = |id| unsafe { item(launch, id as u64, frame, arguments, 0, 0, id, &Member::NONE) };
    run(id);
    loop {
        id = id.wrapping_add(launch.stride);
        if id >= launch.range[2] {
            return;
        }
        run(id);
    }
}

/// [`grid`], for a kernel with work-groups.
///
/// # Safety
/// As for [`grid`], and the grid's groups are the launch's.
#[inline(never)]
pub unsafe fn group_grid(arguments: *const u8, launch: &Launch, frame: *mut u8, dimensions: usize) {
    let mut member = Member {
        memory: local_memory(),
        ..Member::NONE
    };
    let mut id = [0; 3];
    #[expect(clippy::needless_range_loop, reason = "it indexes five arrays")]
    for axis in 0..3 {
        if axis + dimensions < 3 {
            continue;
        }
        member.local_id[axis] = local_id(axis);
        member.group_id[axis] = launch.origin[axis] + group_id(axis);
        member.size[axis] = group_size(axis);
        id[axis] = member.group_id[axis] * member.size[axis] + member.local_id[axis];
    }
    // SAFETY: each thread has its own id, and the range is a whole number of groups.
    unsafe { gated(arguments, launch, frame, id, &member) }
}

/// Whether a gate has failed, in which case this launch fails too.
#[inline(always)]
fn is_stopped(launch: &Launch) -> bool {
    for gate in launch.gates.iter().take_while(|gate| !gate.word.is_null()) {
        let word = crate::memory::read_only(gate.word.cast(), size_of::<u64>());
        // SAFETY: the launch that owns the word has finished.
        if unsafe { word.cast::<u64>().read() } == gate.failed {
            status_word(launch).store(launch.status.failed, Relaxed);
            return true;
        }
    }
    false
}

/// Runs a work-item unless a gate has failed.
#[inline(always)]
unsafe fn gated(
    arguments: *const u8,
    launch: &Launch,
    frame: *mut u8,
    id: [usize; 3],
    member: &Member,
) {
    if is_stopped(launch) {
        return;
    }
    let (index, [plane, row, column]) = (index_of(launch, id), id);
    // SAFETY: by the caller's promise.
    unsafe { item(launch, index, frame, arguments, plane, row, column, member) }
}

/// Runs a row of work-items on a CPU, or one work-item of a group.
///
/// # Safety
/// As for [`falx_image::launch::Entry`].
#[inline(never)]
pub unsafe fn run(arguments: *const u8, launch: &Launch, work: &Work, frame: *mut u8) {
    let [plane, row, first] = work.id;
    let row_start = index_of(launch, [plane, row, 0]);
    for column in first..first + work.count {
        // SAFETY: by the caller's promise.
        unsafe {
            item(
                launch,
                row_start + column as u64,
                frame,
                arguments,
                plane,
                row,
                column,
                &work.member,
            )
        }
    }
}
