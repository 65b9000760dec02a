//! Plain `dyn` references, function pointers and run-time types, with no markup.

use std::any::{Any, TypeId, type_name_of_val};

use crate::oracle::{agree, pairs};

trait Named: Any {
    fn name(&self) -> &'static str {
        type_name_of_val(self)
    }
}

trait Counter: Named {
    fn advance(&mut self, by: u32);
    fn value(&self) -> u64;
}

struct Sum(u32);
struct Product<T>(T);
struct Stuck;

impl Named for Sum {}
impl<T: 'static> Named for Product<T> {}
impl Named for Stuck {
    fn name(&self) -> &'static str {
        "stuck"
    }
}

impl Counter for Sum {
    fn advance(&mut self, by: u32) {
        self.0 += by;
    }
    fn value(&self) -> u64 {
        self.0.into()
    }
}

impl<T: From<u32> + Into<u64> + Copy + std::ops::MulAssign + 'static> Counter for Product<T> {
    fn advance(&mut self, by: u32) {
        self.0 *= by.into();
    }
    fn value(&self) -> u64 {
        self.0.into()
    }
}

impl Counter for Stuck {
    fn advance(&mut self, _: u32) {}
    fn value(&self) -> u64 {
        99
    }
}

#[test]
fn neighbours_call_different_classes_through_references() {
    let results = agree(&pairs(&[0, 1, 2, 3]), |(by, class): (u32, u32)| {
        let all: [&mut dyn Counter; 4] = [
            &mut Sum(5),
            &mut Product(5u32),
            &mut Product(6u64),
            &mut Stuck,
        ];
        let counter = &mut *all[class as usize];
        counter.advance(by);
        (counter.value(), size_of_val(counter), align_of_val(counter))
    });
    assert_eq!(
        results[12..],
        [(8, 4, 4), (15, 4, 4), (18, 8, 8), (99, 0, 1)]
    );
}

#[test]
fn closures_are_called_through_references() {
    let results = agree(&[0, 1, 2, 3], |x: usize| {
        let (offset, mut total) = ([x; 3], 0);
        let pure: [&dyn Fn(usize) -> usize; 2] = [&|y| y + offset[y % 3], &usize::isqrt];
        let changing: [&mut dyn FnMut(usize); 2] = [&mut |_| {}, &mut |y| total += y];
        let numbers: [&mut dyn Iterator<Item = usize>; 2] = [&mut (0..x), &mut [9, 16].into_iter()];
        (&mut *numbers[x % 2])
            .map(pure[x / 2])
            .for_each(&mut *changing[x.min(1)]);
        total
    });
    assert_eq!(results, [0, 27, 1, 7]);
}

#[test]
fn function_pointers_are_called_stored_and_compared() {
    type Step = fn(i32) -> Option<i32>;
    static STEPS: [Option<Step>; 4] = [
        Some(i32::checked_neg),
        None,
        Some(Some),
        Some(|x| x.checked_mul(x)),
    ];
    fn choose(i: usize) -> Step {
        STEPS[i].unwrap_or(i32::checked_isqrt)
    }

    let results = agree(&pairs(&[0, 1, 2, 3]), |(i, j): (usize, usize)| {
        let choosers: [fn(usize) -> Step; 2] = [choose, |i| choose(3 - i)];
        let same = STEPS[i]
            .zip(STEPS[j])
            .map(|(f, g)| std::ptr::fn_addr_eq(f, g));
        (choosers[j % 2](i)(16), same)
    });
    assert_eq!(results[..2], [(Some(-16), Some(true)), (Some(256), None)]);
}

#[test]
fn types_are_identified_named_and_downcast() {
    let results = agree(&[0, 1, 2], |class: usize| {
        let all: [&mut dyn Counter; 3] = [&mut Sum(5), &mut Product(6u64), &mut Stuck];
        let counter = &mut *all[class];
        let name = (counter as &dyn Named).name();
        let any: &mut dyn Any = counter;
        if let Some(Product::<u64>(value)) = any.downcast_mut() {
            *value += 1;
        }
        let kinds = [
            any.is::<Product<u32>>(),
            (*any).type_id() == TypeId::of::<Stuck>(),
        ];
        let sum = any.downcast_ref().map(|sum: &Sum| sum.0);
        (
            counter.value(),
            sum,
            kinds,
            name.ends_with("Product<u64>"),
            name.len(),
        )
    });
    assert!(matches!(
        results[..],
        [
            (5, Some(5), [false, false], false, _),
            (7, None, [false, false], true, _),
            (99, None, [false, true], false, 5)
        ]
    ));
}

#[test]
fn type_ids_are_the_hosts() {
    let id = |id: TypeId| falx_image::descriptor::key(id);
    let inputs = [id(TypeId::of::<Sum>()), id(TypeId::of::<Stuck>())];
    assert_eq!(
        agree(&inputs, move |key| key == id(TypeId::of::<Sum>())),
        [true, false]
    );
}
