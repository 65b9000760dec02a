//! From an object's class id to its vtable.

use std::sync::LazyLock;

use falx_image::descriptor::{Base, Class, key};
use falx_image::sections;

/// The host's classes: a hash table with linear probing, at most a quarter full.
static TABLE: LazyLock<Vec<Option<&'static Class>>> =
    LazyLock::new(|| table(&Vec::from_iter(sections::classes())));

fn table<'a>(classes: &[&'a Class]) -> Vec<Option<&'a Class>> {
    let mut table = vec![None; (4 * classes.len()).next_power_of_two()];
    for &class in classes {
        let id = Class::short_id(key(class.id));
        let slot = slot(&table, id);
        if let Some(other) = table[slot].replace(class) {
            assert!(
                key(other.id) == key(class.id),
                "two classes share the id {id:#x}; rename either"
            );
        }
    }
    table
}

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

#[cfg(test)]
mod tests {
    use super::*;

    fn class(key: u128) -> Class {
        Class {
            // SAFETY: a `TypeId` is a 128-bit hash, and this one is only ever turned back into it.
            id: unsafe { std::mem::transmute::<u128, std::any::TypeId>(key) },
            ..Class::new::<u8, dyn Send>(std::ptr::null())
        }
    }

    #[test]
    fn ids_that_want_one_slot_are_all_found() {
        let ids = [15, 15 + (1 << 32), 15 + (2 << 32)];
        let [a, b, c] = ids.map(|id| class(id.into()));
        let table = table(&[&a, &b, &c, &a]);
        let find = |id| table[slot(&table, id)].map(|class| key(class.id));
        assert_eq!(ids.map(find), ids.map(|id| Some(id.into())));
        assert_eq!(find(15 + (3 << 32)), None);
    }

    #[test]
    #[should_panic(expected = "two classes share the id 0x7")]
    fn two_classes_with_one_id_are_refused() {
        table(&[&class(7), &class(7 + (1 << 64))]);
    }
}
