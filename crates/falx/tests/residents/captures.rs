//! With the allocator in place, closures may capture the host's addresses.

use falx::{Buffer, Resident, Result, algorithms};

use crate::common::{Shape, checksum, shape};
use crate::support::queue;

#[test]
fn references_objects_and_function_pointers_are_captured() -> Result<()> {
    let (q, out) = (queue(), Buffer::from_vec(vec![0; 3]));
    let rules: [fn(u64) -> u64; 2] = [u64::reverse_bits, |x| x + 1];
    for (round, text) in ["first", "second"].into_iter().enumerate() {
        let table: &'static [u64] = vec![round as u64, 20, 30].leak();
        let (object, rule): (&'static dyn Shape, _) = (Box::leak(shape(3 + round)), rules[round]);
        let answer = move |i: usize| rule(table[i] + object.area()) ^ checksum(text);
        q.parallel_for(3, out.write(), move |i, out| *out = answer(i))?;
        assert_eq!(out.to_vec()?, [0, 1, 2].map(answer));
    }
    Ok(())
}

#[test]
fn a_writer_may_keep_what_its_kernel_captured() -> Result<()> {
    let (q, notes) = (queue(), Resident::new(vec![""; 2]));
    for round in 0..2 {
        let text: &'static str = round.to_string().repeat(100_000).leak();
        q.single_task(notes.write(), move |notes| notes[round] = text)?;
    }
    q.parallel_for(2, notes.write(), |_, note| *note = &note[99_998..])?;
    assert_eq!(notes.into_inner()?, ["00", "11"]);
    Ok(())
}

#[test]
fn reductions_and_algorithms_carry_addresses_too() -> Result<()> {
    let (q, total, data) = (
        queue(),
        Buffer::from_vec(vec![0]),
        Buffer::from_vec(vec![0u32, 1, 2]),
    );
    let add: fn(u32, u32) -> u32 = u32::wrapping_add;
    q.parallel_for(5000, total.reduce(0, add), |i, total| {
        total.combine(i as u32)
    })?;
    assert_eq!(total.to_vec()?, [12_497_500]);
    let ranks: &'static [u32] = vec![9, 1, 5].leak();
    algorithms::sort_by(&q, &data, move |a, b| {
        ranks[*a as usize].cmp(&ranks[*b as usize])
    })?;
    assert_eq!(data.to_vec()?, [1, 2, 0]);
    Ok(())
}
