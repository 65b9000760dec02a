//! Kernels for a C program, in one library with falx-c. `tests/program.c` calls them.

use falx::bytemuck::{Pod, Zeroable};
use falx::{Buffer, DeviceCopy, VirtualPtr};
use falx_c::{Mapper, Status, guard, pointer_from_c, queue};

/// `y += a * x`, for `len` floats at two virtual pointers of either mapper.
#[unsafe(no_mangle)]
pub extern "C" fn saxpy(
    mapper: Option<&Mapper>,
    len: usize,
    a: f32,
    x: *const f32,
    y: *mut f32,
) -> Status {
    guard(|| {
        let mapper = Mapper::from_c(mapper)?;
        let accessors = (mapper.slice(x, len)?.read(), mapper.slice(y, len)?.write());
        queue()?.parallel_for(len, accessors, move |i, (x, y)| *y += a * x[i])?;
        Ok(())
    })
}

/// C's `struct link { struct link *next; int64_t value; }`.
#[derive(Clone, Copy, DeviceCopy, Pod, Zeroable)]
#[bytemuck(crate = "falx::bytemuck")]
#[repr(C)]
pub struct Link {
    next: VirtualPtr<Link>,
    value: i64,
}

/// Adds up a list that C has linked, on the device.
#[unsafe(no_mangle)]
pub extern "C" fn sum_list(mapper: Option<&Mapper>, head: *const Link, out: &mut i64) -> Status {
    guard(|| {
        let mapper = Mapper::from_c(mapper)?.managed();
        let mapper = mapper.expect("kernels do not follow legacy pointers");
        let (head, sum) = (pointer_from_c(head), Buffer::from_vec(vec![0]));
        queue()?.single_task((mapper.read(), sum.write()), move |(memory, sum)| {
            let mut link = head;
            while !link.is_null() {
                sum[0] += memory[link].value;
                link = memory[link].next;
            }
        })?;
        *out = sum.to_vec()?[0];
        Ok(())
    })
}
