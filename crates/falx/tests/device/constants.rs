//! Constants and immutable statics, with pointers inside.

use std::fmt::Debug;

use crate::oracle::agree;

#[test]
fn strings_and_references_in_constants_are_followed() {
    const NAMES: [&str; 4] = ["zero", "", "twö", "three"];
    const ROWS: &[&[u16]] = &[&[1], &[], &[2, 3, 4], &[5, 6]];
    static MAYBE: [Option<&u64>; 4] = [Some(&7), None, Some(&u64::MAX), None];
    const TAIL: &str = NAMES[3].split_at(2).1;

    let results = agree(&[0, 1, 2, 3], |i: usize| {
        let absent = *MAYBE[i].unwrap_or(&42);
        (
            NAMES[i].chars().last(),
            ROWS[i].iter().sum::<u16>(),
            absent,
            TAIL.as_bytes().get(i).copied(),
        )
    });
    assert_eq!(results[1], (None, 0, 42, Some(b'e')));
}

#[test]
fn statics_may_point_to_each_other_and_hold_vtables() {
    struct Node {
        value: u32,
        next: Option<&'static Node>,
    }
    static FIRST: Node = Node {
        value: 1,
        next: Some(&SECOND),
    };
    static SECOND: Node = Node {
        value: 20,
        next: None,
    };

    trait Sides: Debug + Sync {
        fn sides(&self) -> u32;
    }
    impl Sides for u32 {
        fn sides(&self) -> u32 {
            *self
        }
    }
    impl Sides for &str {
        fn sides(&self) -> u32 {
            self.len() as u32
        }
    }
    static SHAPES: [&dyn Sides; 2] = [&3u32, &"four"];

    let results = agree(&[0, 1, 2, 5], |steps: usize| {
        let node = (0..steps).fold(&FIRST, |node, _| node.next.unwrap_or(&FIRST));
        let shape = SHAPES[steps % 2];
        (
            node.value,
            std::ptr::eq(node, &FIRST),
            shape.sides(),
            size_of_val(shape),
        )
    });
    assert_eq!(results[3], (20, false, 4, 16));
}

#[test]
fn large_tables_are_read() {
    // More than the 64 KiB of a GPU's constant bank.
    static SQUARES: [u64; 10_000] = {
        let (mut table, mut i) = ([0; 10_000], 0);
        while i < table.len() {
            table[i] = (i * i) as u64;
            i += 1;
        }
        table
    };
    let results = agree(
        &[(0, 'a'), (77, 'ß'), (9999, '٣')],
        |(i, c): (usize, char)| {
            (
                SQUARES[i],
                c.is_alphabetic(),
                c.is_numeric(),
                c.to_uppercase().next(),
            )
        },
    );
    assert_eq!(results[2], (99_980_001, false, true, Some('٣')));
}

#[test]
fn statics_may_point_at_each_other_and_at_themselves() {
    struct State(u8, [&'static State; 2]);
    static EVEN: State = State(0, [&EVEN, &ODD]);
    static ODD: State = State(1, [&ODD, &EVEN]);
    let out = falx::Buffer::from_vec(vec![9; 64]);
    let parity = |i: usize| {
        (0..i.max(1).ilog2() + 1)
            .fold(&EVEN, |at, bit| at.1[i >> bit & 1])
            .0
    };
    (crate::support::queue().parallel_for(64, out.write(), move |i, out| *out = parity(i)))
        .unwrap();
    assert!(
        out.to_vec()
            .unwrap()
            .into_iter()
            .eq((0..64u8).map(|i| i.count_ones() as u8 % 2))
    );
}
