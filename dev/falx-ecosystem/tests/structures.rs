//! Queries published crates' own structures in kernels, and compares the answers with the host's.

use falx::{Buffer, Queue, Resident};
use regex_automata::Input;
use regex_automata::dfa::{Automaton, dense};
use rstar::{AABB, RTree};
use serde_json::Value;

#[global_allocator]
static HEAP: falx::Heap = falx::Heap::new();

#[track_caller]
fn assert_same<T: Send + Sync + 'static>(
    value: T,
    query: impl Fn(&T, usize) -> usize + Copy + Send + Sync + 'static,
) {
    const COUNT: usize = 200;
    let expected = Vec::from_iter((0..COUNT).map(|i| query(&value, i)));
    assert!(expected.iter().any(|it| *it != expected[0]));
    let (value, answers) = (Resident::new(value), Buffer::from_vec(vec![0; COUNT]));
    let kernel = move |i, (value, answer): (&T, &mut usize)| *answer = query(value, i);
    (Queue::new()
        .unwrap()
        .parallel_for(COUNT, (value.read(), answers.write()), kernel))
    .unwrap();
    assert_eq!(answers.to_vec().unwrap(), expected);
}

#[test]
fn rstar_finds_neighbours() {
    let points = (0..5000).map(|i| [f64::from(i * 37 % 1009), f64::from(i * 91 % 997)]);
    assert_same(RTree::bulk_load(points.collect()), |tree, i| {
        let place = [i as f64 * 4.3, 900.0 - i as f64 * 3.1];
        let square = AABB::from_corners(place, place.map(|it| it + 60.0));
        let nearest = tree.nearest_neighbor(&place).unwrap();
        tree.locate_in_envelope(&square).count() + 1000 * nearest[0] as usize
    });
}

#[test]
fn a_regex_automaton_searches() {
    let automaton = dense::DFA::new(r"[a-z]+@(?:[a-z]+\.)+(?:org|com)").unwrap();
    let lines = (0..200).map(|i| {
        format!(
            "{}to ada@{}com",
            " ".repeat(i % 9),
            "é.x.".repeat(i % 2) + "mail."
        )
    });
    assert_same(
        (automaton, Vec::from_iter(lines)),
        |(automaton, lines), i| {
            let found = automaton.try_search_fwd(&Input::new(&lines[i]));
            found.ok().flatten().map_or(0, |it| it.offset())
        },
    );
}

#[test]
fn json_is_read_and_edited() -> falx::Result<()> {
    let document = |i| serde_json::json!({"name": format!("row {i}"), "sizes": [i, 2 * i]});
    let edit = |row: &mut Value| {
        row["total"] = row["sizes"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_u64)
            .sum::<u64>()
            .into();
        row["sizes"] = row["name"].take();
    };
    let mut expected = Vec::from_iter((0..50).map(document));
    let rows = Resident::new(expected.clone());
    Queue::new()?.parallel_for(50, rows.write(), move |_, row| edit(row))?;
    expected.iter_mut().for_each(edit);
    assert_eq!(rows.into_inner()?, expected);
    Ok(())
}

#[test]
fn hashers_with_seeds_in_statics_work() {
    let entries = || (0..150).map(|i| (i.to_string(), i * i));
    let maps = (
        hashbrown::HashMap::<_, _>::from_iter(entries()),
        ahash::AHashMap::from_iter(entries()),
    );
    assert_same(maps, |(folded, mixed), i| {
        let key = i.to_string();
        folded.get(&key).unwrap_or(&1) + mixed.get(&key).unwrap_or(&2)
    });
}

#[test]
fn caches_of_functions_work_beside_a_resident() {
    let texts = Vec::from_iter((0..200).map(|i| "x".repeat(i) + "y"));
    assert_same(texts, |texts, i| {
        let place = memchr::memchr(b'y', texts[i].as_bytes()).unwrap();
        libm::fma(place as f64, 2.0, 1.0) as usize + (place as f64 + 1.0).cbrt() as usize
    });
}
