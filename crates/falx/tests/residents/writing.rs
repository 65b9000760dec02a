//! Kernels change, allocate and free what their residents own.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use falx::{Buffer, ErrorKind, Resident, Result};
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg32;

use crate::common::{Counted, Shape, Square, Strip, another_queue, ask, checksum, counter, shape};
use crate::support::{assert_fails, queue};

struct Agent {
    name: String,
    history: Vec<u32>,
    generator: Pcg32,
    shape: Box<dyn Shape>,
    mood: &'static str,
    rule: fn(u32) -> u32,
}

impl Agent {
    fn new(index: usize) -> Self {
        Self {
            name: format!("agent {index}"),
            history: Vec::new(),
            generator: Pcg32::seed_from_u64(index as u64),
            shape: shape(index),
            mood: "new",
            rule: |x| x,
        }
    }

    fn step(&mut self) {
        let draw = (self.rule)(self.generator.next_u32());
        self.history.push(draw);
        match draw % 7 {
            0 => self.shape = Box::new(Square(u64::from(draw % 100))),
            1 => self.shape = Box::new(Strip(self.history.iter().map(|&it| it.into()).collect())),
            2 => self.name.push_str(self.shape.name()),
            3 => (self.mood, self.rule) = ("reversed", u32::reverse_bits),
            4 => self.history = Vec::new(),
            _ => self.shape.grow(),
        }
    }

    fn summary(&self) -> u64 {
        let history = self
            .history
            .iter()
            .fold(0, |all, it| all ^ (self.rule)(*it));
        checksum(&self.name) ^ checksum(self.mood) ^ self.shape.area() ^ u64::from(history)
    }
}

#[test]
fn what_kernels_make_works_on_every_device_and_on_the_host() -> Result<()> {
    const COUNT: usize = 2000;
    let (q, other) = (queue(), another_queue());
    let [mut expected, agents] = [(); 2].map(|()| Vec::from_iter((0..COUNT).map(Agent::new)));
    let agents = Resident::new(agents);
    for q in [&q, &other, &q] {
        for _ in 0..10 {
            q.parallel_for(COUNT, agents.write(), |_, agent| agent.step())?;
        }
        (0..10).for_each(|_| expected.iter_mut().for_each(Agent::step));
        let summaries = Vec::from_iter(expected.iter().map(Agent::summary));
        assert_eq!(
            ask(q, &agents, COUNT, |agents, i| agents[i].summary())?,
            summaries
        );
        for agents in [&mut *agents.host_write()?, &mut expected] {
            agents.iter_mut().step_by(3).for_each(Agent::step);
        }
    }
    let agents = agents.into_inner()?;
    assert!(
        agents
            .iter()
            .map(Agent::summary)
            .eq(expected.iter().map(Agent::summary))
    );
    Ok(())
}

#[test]
fn a_single_task_reshapes_maps() -> Result<()> {
    type Maps = (HashMap<String, Vec<u64>>, BTreeMap<u64, String>);
    fn edit((by_name, by_number): &mut Maps) {
        for number in 0..300 {
            by_name
                .entry((number % 70).to_string())
                .or_default()
                .push(number);
            by_number.insert(number * 7 % 500, "x".repeat(number as usize % 50));
        }
        by_name.retain(|name, _| !name.ends_with('3'));
        by_number.pop_first();
    }
    let mut expected = Maps::default();
    expected.0.insert("13".into(), vec![1]);
    let maps = Resident::new(expected.clone());
    for _ in 0..2 {
        queue().single_task(maps.write(), edit)?;
        edit(&mut expected);
        assert_eq!(*maps.host_read()?, expected);
    }
    Ok(())
}

#[test]
fn ranges_and_chunks_give_out_their_own_elements() -> Result<()> {
    let (q, texts) = (
        queue(),
        Resident::new(Vec::from_iter("abcdefg".chars().map(String::from))),
    );
    q.parallel_for(2, texts.write().range(5..), |i, text| {
        text.push(char::from(b'0' + i as u8))
    })?;
    q.parallel_for(2, texts.write_chunks(3).range(1..), |_, chunk| {
        chunk.rotate_left(1)
    })?;
    q.parallel_for(0, texts.write().range(..0), |_, text| text.clear())?;
    assert_eq!(texts.into_inner()?, ["a", "c", "d", "b", "f0", "g1", "e"]);
    Ok(())
}

#[test]
fn blocks_move_from_one_resident_to_another() -> Result<()> {
    let q = queue();
    let from = Resident::new(Vec::from_iter((0..100).map(|i| vec![i; 3000])));
    let to = Resident::new(vec![Vec::new(); 100]);
    q.parallel_for(100, from.write(), |_, numbers| numbers[0] += 1000u64)?;
    q.parallel_for(100, (from.write(), to.write()), |_, (from, to)| {
        std::mem::swap(from, to)
    })?;
    assert!(from.into_inner()?.iter().all(Vec::is_empty));
    q.parallel_for(100, to.write(), |_, numbers| numbers[2999] += 1)?;
    let ends = to.into_inner()?.into_iter().map(|it| (it[0], it[2999]));
    assert!(ends.eq((0..100).map(|i| (i + 1000, i + 1))));
    Ok(())
}

#[test]
fn results_can_be_made_residents_again() -> Result<()> {
    let (q, mut lists) = (queue(), vec![Vec::new(); 500]);
    for round in 0..4 {
        let resident = Resident::new(lists);
        q.parallel_for(500, resident.write(), move |i, list| {
            list.push(Box::new(i + round))
        })?;
        lists = resident.into_inner()?;
        lists[7].remove(0);
    }
    let is_right =
        |(i, list): (usize, &Vec<Box<usize>>)| i == 7 || list.iter().map(|it| **it).eq(i..i + 4);
    assert!(lists[7].is_empty() && lists.iter().enumerate().all(is_right));
    Ok(())
}

#[test]
fn only_the_bytes_that_a_kernel_changed_are_written_back() -> Result<()> {
    // The host keeps changing bytes that the value reaches, right beside those that the kernel writes.
    let bytes = Box::leak(Box::new((0u8, AtomicU8::new(0))));
    let (own, neighbour) = (&mut bytes.0, &bytes.1);
    let (q, value, is_over) = (
        queue(),
        Resident::new((own, neighbour)),
        AtomicBool::new(false),
    );
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for expected in (0..=255).cycle().take_while(|_| !is_over.load(Relaxed)) {
                assert_eq!(neighbour.fetch_add(1, Relaxed), expected);
                std::thread::yield_now();
            }
        });
        let rounds = (1..50).try_for_each(|round| {
            q.single_task(value.write(), |(own, _)| **own += 1)?;
            value.host_read().map(|it| assert_eq!(*it.0, round))
        });
        is_over.store(true, Relaxed);
        rounds
    })
}

#[test]
fn a_failed_writer_leaves_its_value_unreadable_and_undropped() -> Result<()> {
    let (q, drops) = (queue(), counter());
    let value = Resident::new(vec![
        (Counted(1, drops), vec![1]),
        (Counted(2, drops), vec![2]),
    ]);
    let bystander = Resident::new(vec![String::new()]);
    q.parallel_for(1, bystander.write(), |_, text| text.push('a'))?;
    let event = q.parallel_for(2, value.write(), |i, (_, numbers)| {
        numbers.push(5);
        assert!(i == 0, "half done");
    })?;
    assert_fails(event.wait(), ErrorKind::Panic, &["half done"]);
    assert_fails(
        ask(&q, &value, 1, |it, _| it[0].0.0),
        ErrorKind::Panic,
        &["half done"],
    );
    assert_fails(
        value.host_read().map(drop),
        ErrorKind::Panic,
        &["half done"],
    );
    assert_fails(
        value.into_inner().map(drop),
        ErrorKind::Panic,
        &["half done"],
    );
    assert_eq!(drops.load(Relaxed), 0);
    assert_eq!(bystander.into_inner()?, ["a"]);

    let value = Resident::new(Counted(1, drops));
    let event = q.host_task(value.write(), |_| panic!("on the host"))?;
    assert_fails(event.wait(), ErrorKind::Panic, &["on the host"]);
    drop(value);
    assert_eq!(drops.load(Relaxed), 0);
    Ok(())
}

#[test]
fn a_failed_reader_harms_nothing_and_a_skipped_writer_leaks_nothing() -> Result<()> {
    let (q, drops) = (queue(), counter());
    let (value, out) = (Resident::new(Counted(1, drops)), Buffer::from_vec(vec![0]));
    let event = q.single_task((value.read(), out.write()), |(value, out)| {
        out[value.0 as usize] = 1
    })?;
    assert_fails(event.wait(), ErrorKind::Panic, &["index"]);
    assert_eq!(value.host_read()?.0, 1);
    let event = q.single_task((value.write(), out.read()), |(value, out)| value.0 = out[0])?;
    assert_fails(event.wait(), ErrorKind::Panic, &["index"]);
    drop(value);
    for _ in (0..5000).take_while(|_| drops.load(Relaxed) == 0) {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    assert_eq!(drops.load(Relaxed), 1);
    Ok(())
}
