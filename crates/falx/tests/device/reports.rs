//! What a failure reports, and what the report costs an image.

use std::fmt::Write;
use std::hint::black_box;

use falx::{Buffer, ErrorKind, NdRange, Result};

use crate::support::{assert_fails, has_images, images, queue};

/// The PTX of the kernel in the running test.
fn ptx() -> Option<String> {
    let thread = std::thread::current();
    let test = thread.name()?;
    has_images("cuda").then(|| {
        let kernel = images().find(|it| it.name.contains(test)).unwrap();
        let code = kernel.general("cuda").unwrap();
        code.ptx().unwrap().text.clone()
    })
}

#[derive(Debug)]
#[expect(dead_code, reason = "the fields are only formatted")]
struct Miss {
    by: f32,
    at: [f64; 2],
}

fn panic_with_floats(case: u32, x: f32) {
    let y = f64::from(x) / 7.0;
    let miss = Miss {
        by: x,
        at: [y, 1e300],
    };
    match case {
        0 => assert_eq!(x, 0.25),
        1 => black_box(Err::<(), _>(miss)).unwrap(),
        2 => panic!("{miss:#?} {miss:#9.2?}"),
        3 => panic!("{x:e} {y:+.3E} {x:é^12} {y:<+30}| {x:08.2} {:5?}", x / 0.0),
        _ => panic!(
            "{x:w$.p$} {:?}",
            [x; 40],
            w = case as usize * 3,
            p = case as usize
        ),
    }
}

#[test]
fn floats_in_a_panic_read_as_on_the_host_without_the_code_that_prints_them() -> Result<()> {
    let q = queue();
    for (case, x) in (0..5).zip([0.1, -3.5e-9, 2.5, -1234.5, 1.0]) {
        let on_host = std::panic::catch_unwind(|| panic_with_floats(case, x)).unwrap_err();
        let event = q.single_task((), move |()| panic_with_floats(case, x))?;
        let error = assert_fails(event.wait(), ErrorKind::Panic, &[]).to_string();
        let wanted = on_host.downcast_ref::<String>().unwrap();
        let text = error.split(" (FALX_SEED").next().unwrap();
        assert!(text.ends_with(wanted), "{error}\n{wanted}");
    }
    assert!(ptx().is_none_or(|ptx| !ptx.contains("flt2dec")));
    Ok(())
}

#[test]
fn a_kernel_carries_no_code_for_options_that_it_never_asks_for() -> Result<()> {
    fn fail(case: i8) {
        let null = std::ptr::null::<u8>();
        match case {
            0 => _ = str::from_utf8(black_box(&[b'a', 0xff])).unwrap(),
            1 => assert_eq!((Some(-case), [true]), (None, [false])),
            _ => panic!(
                "{case:+} {:+?} {:x?} {null:p} {}",
                [-case, 0],
                (-case,),
                'é'
            ),
        }
    }
    let q = queue();
    for case in 0..3 {
        let on_host = std::panic::catch_unwind(|| fail(case)).unwrap_err();
        let event = q.single_task((), move |()| fail(case))?;
        assert_fails(
            event.wait(),
            ErrorKind::Panic,
            &[on_host.downcast_ref::<String>().unwrap()],
        );
    }
    let spare = ["PadAdapter", "pad_integral", "to_output"];
    assert!(ptx().is_none_or(|ptx| !spare.iter().any(|it| ptx.contains(it))));
    Ok(())
}

#[test]
fn a_kernel_that_keeps_a_floats_text_formats_it_itself() -> Result<()> {
    let q = queue();
    struct Count(usize);
    impl Write for Count {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0 += text.len();
            Ok(())
        }
    }
    let x = 0.125f32;
    let event = q.single_task((), move |()| {
        let mut count = Count(0);
        write!(count, "{x:e}").unwrap();
        assert_eq!(count.0 as f32, x);
    })?;
    assert_fails(
        event.wait(),
        ErrorKind::Panic,
        &["left: 7.0", "right: 0.125"],
    );
    assert!(ptx().is_none_or(|ptx| ptx.contains("flt2dec")));
    Ok(())
}

#[test]
fn checks_of_indices_and_ranges_put_no_call_in_a_kernel() -> Result<()> {
    let q = queue();
    let mut starts = Vec::from_iter(0..=300);
    starts[300] = 400;
    let mut columns = vec![0; 300];
    columns[77] = 1 << 40;
    for (rows, item, message) in [
        (0..100, 77, "the len is 300 but the index is 1099511627776"),
        (
            100..300,
            299,
            "range end index 400 out of range for slice of length 300",
        ),
    ] {
        let (starts, columns) = (
            Buffer::from_vec(starts.clone()),
            Buffer::from_vec(columns.clone()),
        );
        let (out, first) = (Buffer::<usize>::zeroed(rows.end)?, rows.start);
        let accessors = (starts.read(), columns.read(), out.write());
        let line = line!() + 3;
        let event = q.parallel_for(rows.end, accessors, move |i, (at, x, out)| {
            if i >= first {
                *out = x[at[i]..at[i + 1]].iter().map(|&it| x[it]).sum::<usize>();
            }
        })?;
        let words = [message, &format!("reports.rs:{line}:")];
        let error = assert_fails(event.wait(), ErrorKind::Panic, &words);
        assert_eq!(error.work_item(), Some(&[item][..]));
    }
    assert!(ptx().is_none_or(|ptx| !ptx.contains(".func")));
    Ok(())
}

#[test]
fn the_failed_work_item_is_named_in_every_shape_of_launch() -> Result<()> {
    let q = queue();
    let (plane, cube) = ([37, 290], [5, 37, 70]);
    let events = [
        q.parallel_for([40, 300], (), move |id, ()| assert!(id != plane))?,
        q.parallel_for([6, 40, 72], (), move |id, ()| assert!(id != cube))?,
        q.parallel_for(NdRange::new([40, 300], [4, 20]), (), move |item, ()| {
            assert!(item.global_id() != plane)
        })?,
        q.parallel_for(NdRange::new([6, 40, 72], [2, 4, 8]), (), move |item, ()| {
            assert!(item.global_id() != cube)
        })?,
    ];
    for (event, id) in events.iter().zip([&plane[..], &cube, &plane, &cube]) {
        let error = assert_fails(event.wait(), ErrorKind::Panic, &[]);
        assert_eq!(error.work_item(), Some(id));
    }
    // This takes more than one grid on a GPU.
    let far = [1 << 17, 0, 0];
    let event = q.parallel_for([far[0] + 1, 16, 16], (), move |id, ()| assert!(id != far))?;
    let error = assert_fails(event.wait(), ErrorKind::Panic, &[]);
    assert_eq!(error.work_item(), Some(&far[..]));
    Ok(())
}
