//! From an object's class id to its vtable.

use std::sync::LazyLock;

use falx_image::descriptor::{Base, Class, key};
use falx_image::sections;

/// The host's classes: a hash table with linear probing, at most a quarter full.
static TABLE: LazyLock<Vec<Option<&'static Class>>> = LazyLock::new(|| {
    let mut table: Vec<Option<&Class>> =
        vec![None; (4 * sections::classes().count()).next_power_of_two()];
    for class in sections::classes() {
        let id = Class::short_id(key(class.id));
        let slot = slot(&table, id);
        if let Some(other) = table[slot].replace(class) {
            assert!(
                other.id == class.id,
                "two classes share the id {id:#x}; rename either"
            );
        }
    }
    table
});

/// Where `id` is in `table`, or would go. Ids are hashes already.
#[inline]
fn slot(table: &[Option<&Class>], id: u64) -> usize {
    let mask = table.len() - 1;
    let mut slot = id as usize & mask;
    while table[slot].is_some_and(|class| Class::short_id(key(class.id)) != id) {
        slot = (slot + 1) & mask;
    }
    slot
}

/// The vtable of class `id`, for the object of `size` bytes at `object`.
///
/// This is an intrinsic: in an image, a call through the result becomes a switch over the classes
/// of `base`, which must be written as a constant at the call.
///
/// # Panics
/// If `id` is not a class of `base`.
#[inline(never)]
pub fn vtable(base: &'static Base, id: u64, object: *const u8, size: usize) -> *const () {
    let _ = (object, size);
    match TABLE[slot(&TABLE, id)] {
        Some(class) if class.base == base.id => class.vtable,
        _ => panic!("an object holds {id:#x}, which is not the id of a class of its trait"),
    }
}
