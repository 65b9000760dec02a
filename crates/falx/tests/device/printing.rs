//! Printing from a kernel. Each test runs itself again as a process, to see the real streams.

use std::process::Command;

use falx::Queue;
use falx::options::PrintBufferSize;

use crate::support::{compiled_queue, queue};

const CHILD: &str = "FALX_TEST_PRINTING";

/// The lines that start with `@` on standard output, and all of standard error, when `print` runs.
/// In the child there are none.
fn printed(print: impl FnOnce(&Queue)) -> Option<(Vec<String>, String)> {
    if std::env::var_os(CHILD).is_some() {
        let q = queue();
        println!();
        print(&q);
        q.wait().unwrap();
        return None;
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args([
            std::thread::current().name().unwrap(),
            "--exact",
            "--nocapture",
        ])
        .env(CHILD, "1")
        .output()
        .unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{out}{err}");
    let mut lines: Vec<String> = out
        .lines()
        .filter(|it| it.starts_with('@'))
        .map(Into::into)
        .collect();
    lines.sort();
    Some((lines, err))
}

#[test]
fn lines_of_many_items_stay_whole() {
    let Some((lines, errors)) = printed(|q| {
        let launch = q.parallel_for(3000, (), |i, ()| {
            println!("@{i} {:.2} {}", i as f32 / 4.0, ["even", "odd"][i % 2]);
            if i == 7 {
                eprintln!("item {i:03}");
                dbg!(Some(i));
            }
        });
        launch.unwrap();
    }) else {
        return;
    };
    let line = |i: usize| format!("@{i} {:.2} {}", i as f32 / 4.0, ["even", "odd"][i % 2]);
    let mut wanted: Vec<String> = (0..3000).map(line).collect();
    wanted.sort();
    assert_eq!(lines, wanted);
    assert!(errors.contains("item 007\n["), "{errors}");
    assert!(
        errors.contains("] Some(i) = Some(\n    7,\n)\n"),
        "{errors}"
    );
}

#[test]
fn what_came_before_a_panic_is_printed() {
    let Some((lines, _)) = printed(|q| {
        let launch = q.single_task((), |()| {
            print!("@so ");
            println!("far");
            panic!("and no further");
        });
        assert!(launch.unwrap().wait().is_err());
    }) else {
        return;
    };
    assert_eq!(lines, ["@so far"]);
}

#[test]
fn a_full_buffer_drops_whole_lines_and_says_so() {
    if compiled_queue().is_none() {
        return;
    }
    let Some((lines, errors)) = printed(|q| {
        let kernel = |i: usize, ()| println!("@{i} end");
        q.with(PrintBufferSize(4000))
            .parallel_for(1000, (), kernel)
            .unwrap();
    }) else {
        return;
    };
    assert!(
        lines.len() < 1000 && lines.iter().all(|it| it.ends_with(" end")),
        "{lines:?}"
    );
    assert!(errors.contains("PrintBufferSize("), "{errors}");
}
