//! Recursion, and running out of stack.

use std::hint::black_box;

use falx::options::StackSize;
use falx::{Buffer, DeviceCopy, ErrorKind, Object};

use crate::support::{assert_fails, compiled_queue, queue};

fn fibonacci(n: u32) -> u32 {
    if n < 2 {
        n
    } else {
        fibonacci(n - 1) + fibonacci(n - 2)
    }
}

fn female(n: u32) -> u32 {
    if n == 0 { 1 } else { n - male(female(n - 1)) }
}

fn male(n: u32) -> u32 {
    if n == 0 { 0 } else { n - female(male(n - 1)) }
}

/// Recurses `depth` deep, with a frame that cannot be optimized away.
fn descend(depth: u32, above: &[u32; 16]) -> u32 {
    let mut frame = *above;
    frame[depth as usize % 16] += depth;
    match depth {
        0 => frame.iter().sum(),
        _ => descend(depth - 1, black_box(&frame)) ^ frame[above[0] as usize % 16],
    }
}

#[test]
fn direct_and_mutual_recursion_give_the_hosts_results() {
    let both = |i: usize| (fibonacci(i as u32), female(i as u32));
    let out = Buffer::from_vec(vec![(0, 0); 20]);
    (queue().parallel_for(20, out.write(), move |i, out| *out = both(i))).unwrap();
    assert_eq!(out.to_vec().unwrap(), (0..20).map(both).collect::<Vec<_>>());
}

#[test]
fn objects_recurse_through_each_other() {
    #[falx::polymorphic]
    trait Node {
        fn value(&self, nodes: &[Object<dyn Node>]) -> u64;
    }
    #[derive(Clone, Copy, DeviceCopy)]
    struct Leaf(u64);
    #[derive(Clone, Copy, DeviceCopy)]
    struct Sum(usize, usize);
    impl Node for Leaf {
        fn value(&self, _: &[Object<dyn Node>]) -> u64 {
            self.0
        }
    }
    impl Node for Sum {
        fn value(&self, nodes: &[Object<dyn Node>]) -> u64 {
            nodes[self.0].value(nodes) + nodes[self.1].value(nodes)
        }
    }
    let node = |i| match i {
        0 | 1 => Object::<dyn Node>::new(Leaf(i as u64)),
        _ => Object::new(Sum(i - 1, i - 2)),
    };
    let (nodes, out) = (
        Buffer::from_vec((0..16).map(node).collect()),
        Buffer::from_vec(vec![0; 16]),
    );
    let accessors = (nodes.read(), out.write());
    (queue().parallel_for(16, accessors, |i, (nodes, out)| {
        *out = nodes[i].value(nodes)
    }))
    .unwrap();
    let wanted: Vec<u64> = (0..16).map(|n| fibonacci(n).into()).collect();
    assert_eq!(out.to_vec().unwrap(), wanted);
}

#[test]
fn running_out_of_stack_is_an_error_and_more_can_be_asked_for() {
    let Some(q) = compiled_queue() else { return };
    let run = |depth: u32, stack: usize| {
        let out = Buffer::from_vec(vec![0; 64]);
        let kernel = move |i: usize, out: &mut u32| {
            *out = descend(if i == 40 { depth } else { 3 }, &[1; 16])
        };
        q.with(StackSize(stack))
            .parallel_for(64, out.write(), kernel)
            .unwrap();
        out.to_vec().map(|all| all[40])
    };
    for depth in [200, 1 << 20] {
        let error = assert_fails(
            run(depth, 4096),
            ErrorKind::StackOverflow,
            &["4096", "StackSize"],
        );
        assert_eq!(error.work_item(), Some(&[40][..]));
    }
    assert_eq!(run(200, 48 << 10).unwrap(), descend(200, &[1; 16]));
}

#[test]
fn a_large_frame_of_spills_does_not_overrun_the_stack() {
    /// Its words are all in use across the call, so they are spilled rather than in a variable.
    fn spill(depth: u32, words: &[u64; 256]) -> u64 {
        // Each dot doubles the number of words.
        macro_rules! read {
            // SAFETY: it is a reference.
            ($at:expr;) => { unsafe { std::ptr::read_volatile(&words[$at]) } };
            ($at:expr; . $($dot:tt)*) => { (read!(2 * $at; $($dot)*), read!(2 * $at + 1; $($dot)*)) };
        }
        macro_rules! mix {
            ($sum:ident, $word:expr;) => { $sum = ($sum ^ $word).wrapping_mul(31) };
            ($sum:ident, $pair:expr; . $($dot:tt)*) => {
                mix!($sum, $pair.0; $($dot)*);
                mix!($sum, $pair.1; $($dot)*);
            };
        }
        let kept = read!(0; . . . . . . . .);
        let mut sum = if depth == 0 {
            0
        } else {
            spill(depth - 1, words)
        };
        mix!(sum, kept; . . . . . . . .);
        sum
    }

    let Some(q) = compiled_queue() else { return };
    let words = std::array::from_fn(|it| (it * it) as u64);
    let run = |depth: u32, stack: usize| {
        let (words, out) = (
            Buffer::from_vec(words.to_vec()),
            Buffer::from_vec(vec![0; 64]),
        );
        let accessors = (words.read(), out.write());
        (q.with(StackSize(stack))
            .parallel_for(64, accessors, move |_, (words, out)| {
                *out = spill(depth, words.first_chunk().unwrap());
            }))
        .unwrap();
        out.to_vec()
    };
    for stack in [0, 1000, 2000, 2500, 9000] {
        assert_fails(run(1000, stack), ErrorKind::StackOverflow, &[]);
    }
    assert_eq!(run(2, 48 << 10).unwrap(), [spill(2, &words); 64]);
}

/// lavapipe ignores tests that are nested over 80 deep, and would nest one for each way out of a function.
#[test]
fn a_function_may_have_over_a_hundred_checks_in_a_row() -> falx::Result<()> {
    macro_rules! four_times {
        ($step:expr) => {{
            $step;
            $step;
            $step;
            $step
        }};
    }
    #[inline(never)]
    fn walk<const RECURSES: bool>(next: &[u32], mut at: u32, depth: u32) -> u32 {
        four_times!(four_times!(four_times!(
            at = next[next[at as usize] as usize + 1]
        )));
        match RECURSES && depth > 0 {
            true => {
                walk::<RECURSES>(next, at, depth - 1) ^ walk::<RECURSES>(next, 0, depth / 2) << 1
            }
            false => at,
        }
    }
    let both = |next: &[u32], i: u32| [walk::<false>(next, i, 0), walk::<true>(next, i, i % 3)];
    let next = Vec::from_iter((0..100).map(|i| (7 * i + 1) % 99));
    let (given, found) = (Buffer::from_slice(&next), Buffer::zeroed(20)?);
    queue().parallel_for(
        20,
        (given.read(), found.write()),
        move |i, (next, found)| *found = both(next, i as u32),
    )?;
    assert_eq!(
        found.to_vec()?,
        Vec::from_iter((0..20).map(|i| both(&next, i)))
    );
    Ok(())
}

/// Mesa nests each arm of a `match` inside the test for the one before.
#[test]
fn a_match_may_have_over_a_hundred_arms() -> falx::Result<()> {
    macro_rules! arms {
        ($code:ident, $x:ident, [$($n:literal)*]) => {
            match $code {
                $(
                    _ if $code == 4 * $n => $x.rotate_left($n) ^ $n,
                    _ if $code == 4 * $n + 1 => $x / ($n + 3),
                    _ if $code == 4 * $n + 2 => $x.wrapping_mul($x | $n),
                    _ if $code == 4 * $n + 3 => $x % (2 * $n + 5),
                )*
                _ => 0,
            }
        };
    }
    let apply = |code: u32, x: u32| arms!(code, x, [1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30]);
    let value = move |i: usize| apply(i as u32, (i as u32).wrapping_mul(0x9e37_79b9));
    let found = Buffer::zeroed(130)?;
    queue().parallel_for(130, found.write(), move |i, found| *found = value(i))?;
    assert_eq!(found.to_vec()?, Vec::from_iter((0..130).map(value)));
    Ok(())
}
