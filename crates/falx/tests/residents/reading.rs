//! Any value gives in a kernel what it gives on the host.

use std::any::Any;
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque};
use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use crate::common::{Shape, Square, assert_same, checksum, shape};

#[test]
fn a_map_of_names_to_objects_is_searched_and_called() {
    let names = Vec::from_iter((0..3000).map(|i| format!("shape {i}")));
    let shapes = names.iter().enumerate().filter(|it| it.0 % 5 != 0);
    let shapes: HashMap<_, _> = shapes.map(|(i, name)| (name.clone(), shape(i))).collect();
    assert_same((names, shapes), 3000, |(names, shapes), i| {
        (shapes.get(&names[i])).map_or(1, |it| it.area() ^ checksum(it.name()))
    });
}

#[test]
fn the_other_collections_are_searched_and_walked() {
    let tree = BTreeMap::from_iter((0..20_000u64).map(|i| (i * 3, i.to_string())));
    let mut ring = VecDeque::from_iter(0..100u64);
    ring.rotate_left(37);
    let sets = (
        HashSet::<u64>::from_iter(0..50),
        BTreeSet::from_iter(25..75u64),
    );
    let rest = (
        LinkedList::from_iter(0..9u64),
        BinaryHeap::from_iter(0..9u64),
    );
    assert_same(
        (tree, ring, sets, rest),
        100,
        |(tree, ring, sets, rest), i| {
            let key = i as u64;
            let near = tree
                .range(key * 500..)
                .take(20)
                .map(|it| checksum(it.1) >> 8);
            near.sum::<u64>()
                + ring[i]
                + sets.0.iter().filter(|it| sets.1.contains(it)).sum::<u64>()
                + rest.0.iter().rev().take(i).sum::<u64>()
                + rest.1.peek().unwrap()
        },
    );
}

#[test]
fn literals_leaked_data_and_statics_are_followed() {
    static TABLE: [&str; 2] = ["from a", "static table"];
    static SQUARE: Square = Square(9);
    let texts: Vec<Cow<'static, str>> = vec![
        "a literal".into(),
        String::from("owned").into(),
        String::from("leaked, and entered in the middle").leak()[8..].into(),
        TABLE[1].into(),
        "".into(),
    ];
    let objects: [&'static dyn Shape; 2] = [&SQUARE, &Square(4)];
    assert_same((texts, &TABLE, objects), 5, |(texts, table, objects), i| {
        checksum(&texts[i])
            ^ checksum(table[i % 2])
            ^ objects[i % 2].area()
            ^ u64::from(std::ptr::eq(*table, &TABLE))
    });
}

#[test]
fn closures_and_function_pointers_are_called() {
    fn triple(x: u64) -> u64 {
        3 * x
    }
    type Step = Box<dyn Fn(u64) -> u64 + Send + Sync>;
    let (table, inner): (_, Step) = (vec![5, 6, 7], Box::new(|x| x + 100));
    let steps: Vec<Step> = vec![
        Box::new(move |x| table[x as usize % 3]),
        Box::new(triple),
        Box::new(move |x| inner(x) * 2),
    ];
    let pointers: Vec<fn(u64) -> u64> = vec![triple, |x| x ^ 0xff, u64::reverse_bits];
    assert_same((steps, pointers), 9, |(steps, pointers), i| {
        pointers[i / 3](steps[i % 3](i as u64))
    });
}

#[test]
fn the_traits_of_std_work_as_objects() {
    let things: Vec<Box<dyn Any + Send + Sync>> =
        vec![Box::new(5u64), Box::new(String::from("text")), Box::new(())];
    assert_same(things, 3, |things, i| {
        match things[i].downcast_ref::<u64>() {
            Some(number) => *number,
            None => things[i]
                .downcast_ref::<String>()
                .map_or(1, |it| checksum(it)),
        }
    });
    let things: Vec<Box<dyn Display + Send + Sync>> =
        vec![Box::new(-17), Box::new('x'), Box::new(String::from("yz"))];
    assert_same(things, 3, |things, i| checksum(&format!("<{}>", things[i])));
}

#[test]
fn an_object_is_upcast_and_holds_objects_of_other_traits() {
    trait Scene: Shape {
        fn count(&self) -> u64;
    }
    struct Group(Vec<Box<dyn Shape>>, Box<dyn Fn(u64) -> u64 + Send + Sync>);
    impl Shape for Group {
        fn area(&self) -> u64 {
            self.0.iter().map(|it| self.1(it.area())).sum()
        }
        fn name(&self) -> &'static str {
            "group"
        }
    }
    impl Scene for Group {
        fn count(&self) -> u64 {
            self.0.len() as u64
        }
    }
    let inner = Group((0..5).map(shape).collect(), Box::new(|x| x + 1));
    let scene: Arc<dyn Scene> =
        Arc::new(Group(vec![Box::new(inner), shape(6)], Box::new(|x| x * 2)));
    assert_same(scene, 1, |scene, _| {
        scene.count() + (&**scene as &dyn Shape).area() + size_of_val(&**scene) as u64
    });
}

#[test]
fn sharing_and_cycles_are_kept() {
    struct Node(u64, OnceLock<&'static Node>, Arc<str>);
    let label: Arc<str> = "shared".into();
    let nodes = (0..5).map(|i| &*Box::leak(Box::new(Node(i, OnceLock::new(), label.clone()))));
    let nodes = Vec::from_iter(nodes);
    (0..5).for_each(|i| _ = nodes[i].1.set(nodes[(i + 2) % 5]));
    assert_same(nodes[0], 12, |first, steps| {
        let last = (0..steps).fold(*first, |node, _| node.1.get().unwrap());
        last.0
            + 10 * u64::from(Arc::ptr_eq(&last.2, &first.2))
            + 100 * u64::from(std::ptr::eq(last, *first))
    });
}

#[test]
fn empty_packed_and_aligned_values_are_read() {
    #[repr(C, packed)]
    struct Packed(u8, &'static u64, u8, Option<&'static str>);
    #[repr(align(4096))]
    struct Aligned(u64);
    let packed = (0..9).map(|i| {
        Packed(
            i,
            Box::leak(Box::new(i.into())),
            1,
            Some(i.to_string().leak()),
        )
    });
    let aligned = Vec::from_iter((0..9).map(|i| Box::new(Aligned(i))));
    let empty = (
        Vec::<u64>::new(),
        String::new(),
        HashMap::<u8, u8>::new(),
        BTreeSet::<u8>::new(),
        vec![(); 3],
    );
    assert_same(
        (Vec::from_iter(packed), aligned, empty),
        9,
        |(packed, aligned, empty), i| {
            let Packed(a, b, c, d) = packed[i];
            let nothing = empty.0.iter().sum::<u64>()
                + empty.1.chars().count() as u64
                + u64::from(empty.2.contains_key(&a) || empty.3.contains(&c));
            nothing
                + empty.4.len() as u64
                + *b
                + (checksum(d.unwrap()) >> 8)
                + aligned[i].0
                + (&raw const *aligned[i]).addr() as u64 % 4096
        },
    );
    assert_same((), 1, |(), _| 1);
}

#[test]
fn a_number_that_looks_like_an_address_stays_a_number() {
    let target = Box::new(1u64);
    let numbers = vec![
        (&raw const *target).addr() as u64,
        "literal".as_ptr().addr() as u64,
        1 << 56,
    ];
    assert_same((numbers, target), 4, |(numbers, target), i| {
        *numbers
            .get(i)
            .unwrap_or(&((&raw const **target).addr() as u64))
    });
}

#[test]
fn blocks_of_many_pages_are_read_from_both_ends() {
    let sizes = [8191, 8192, 8193, 50_000, 700_000, 3_000_000];
    let vectors = sizes.map(|len| Vec::from_iter((0..len).map(|i| i * i)));
    assert_same(vectors, 6, |vectors: &[Vec<u64>; 6], i| {
        let vector = &vectors[i];
        let backwards = vector.iter().rev().step_by(97).fold(0, |all, it| all ^ it);
        backwards
            + vector.iter().step_by(89).fold(0, |all, it| all ^ it)
            + vector.partition_point(|it| *it < 1 << 24) as u64
    });
}
