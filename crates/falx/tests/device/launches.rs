//! Ranges and accessors, and what submission refuses.

use falx::{Buffer, ErrorKind, Result};

use crate::support::{assert_fails, queue};

#[test]
fn every_work_item_gets_its_id_and_its_element() -> Result<()> {
    let q = queue();
    let line = Buffer::from_vec(vec![1; 1000]);
    q.parallel_for(1000, line.write(), |i, x| *x += i)?;
    assert_eq!(line.to_vec()?, Vec::from_iter(1..=1000));
    q.parallel_for([25, 40], line.write(), |[r, c], x| *x = r * 40 + c)?;
    assert_eq!(line.to_vec()?, Vec::from_iter(0..1000));
    q.parallel_for([2, 100, 5], line.write(), |[p, r, c], x| {
        *x += p * 500 + r * 5 + c
    })?;
    assert_eq!(line.to_vec()?, Vec::from_iter((0..2000).step_by(2)));
    Ok(())
}

#[test]
fn accessors_nest_and_each_has_its_view() -> Result<()> {
    let q = queue();
    let input = Buffer::from_vec(vec![3u32, 0, 2, 1]);
    let pairs = Buffer::from_vec(vec![7u32; 8]);
    let inverse = Buffer::<[u16; 3]>::zeroed(4)?;
    let accessors = (input.read(), (pairs.write_chunks(2), (), inverse.scatter()));
    q.parallel_for(4, accessors, |i, (input, (pair, (), inverse))| {
        pair[1] = input[i];
        let at = input[i] as usize;
        inverse.set(at, [i as u16, inverse.get(at)[1] + 1, inverse.len() as u16]);
    })?;
    q.single_task(input.write(), |input| input.reverse())?;
    assert_eq!(pairs.to_vec()?, [7, 3, 7, 0, 7, 2, 7, 1]);
    assert_eq!(
        inverse.to_vec()?,
        [[1, 1, 4], [3, 1, 4], [2, 1, 4], [0, 1, 4]]
    );
    assert_eq!(input.to_vec()?, [1, 2, 0, 3]);
    Ok(())
}

#[test]
fn arrays_and_vectors_of_buffers_can_be_read() -> Result<()> {
    let q = queue();
    let textures = Vec::from_iter((0..300).map(|k| Buffer::from_vec(vec![k; k % 3])));
    let sums = Buffer::zeroed(300)?;
    let all = Vec::from_iter(textures.iter().map(Buffer::read));
    let two = [textures[1].read(), textures[2].read()];
    q.parallel_for(300, (all, two, sums.write()), |i, (all, two, sum)| {
        *sum = all[i].iter().sum::<usize>() + two[i % 2][0] + all.len();
    })?;
    assert_eq!(
        sums.to_vec()?,
        Vec::from_iter((0..300).map(|k| k * (k % 3) + k % 2 + 301))
    );
    Ok(())
}

#[test]
fn a_write_must_match_its_launch() -> Result<()> {
    let q = queue();
    let line = Buffer::from_vec(vec![5u8; 12]);
    let launch = |items, each| q.parallel_for(items, line.write_chunks(each), |_, x| x.fill(0));
    assert_fails(
        launch(11, 1),
        ErrorKind::InvalidRange,
        &["11", "12", file!()],
    );
    assert_fails(
        launch(5, 2),
        ErrorKind::InvalidRange,
        &["5", "2 elements", "12"],
    );
    assert_fails(
        launch(2, usize::MAX / 2 + 7),
        ErrorKind::InvalidRange,
        &["12"],
    );
    let grid = Buffer::<u8, 2>::zeroed([3, 4])?;
    let launch = |range: [usize; 2]| q.parallel_for(range, grid.write(), |_, x| *x = 1);
    assert_fails(
        launch([4, 3]),
        ErrorKind::InvalidRange,
        &["[4, 3]", "[3, 4]"],
    );
    assert_fails(
        launch([1 << 40, 1 << 40]),
        ErrorKind::LimitExceeded,
        &["1099511627776"],
    );
    assert_eq!(line.to_vec()?, [5; 12]);
    Ok(())
}

#[test]
fn accessors_may_overlap_only_if_all_read_or_all_scatter() -> Result<()> {
    let q = queue();
    let words = Buffer::from_vec(vec![1u32, 2, 3, 4]);
    let bytes = words.reinterpret::<u8>()?;
    let mixed = |read, write| {
        let accessors = (bytes.read().range(read), words.sub_buffer(write)?.write());
        q.single_task(accessors, |(bytes, words)| words[0] = bytes[0].into())
    };
    assert_fails(
        mixed(0..16, 0..4),
        ErrorKind::OverlappingAccess,
        &["16 bytes"],
    );
    assert_fails(
        mixed(4..9, 2..4),
        ErrorKind::OverlappingAccess,
        &["1 bytes"],
    );
    mixed(4..8, 2..4)?;
    let clone = words.clone();
    let scattered = q.single_task((words.scatter(), clone.read()), |_| {});
    assert_fails(scattered, ErrorKind::OverlappingAccess, &["1 and 2"]);
    q.single_task((words.scatter(), clone.scatter()), |(a, b)| {
        a.set(0, 8);
        b.set(1, b.get(0) + 1);
    })?;
    assert_eq!(words.to_vec()?, [8, 9, 2, 4]);
    Ok(())
}

#[test]
fn captures_have_a_limit() -> Result<()> {
    let q = queue();
    let out = Buffer::from_vec(vec![9u8]);
    let (fits, too_large) = ([7u8; 3800], [7u8; 5000]);
    let refused = q.single_task(out.write(), move |out| out[0] = too_large[out[0] as usize]);
    let limit = q.device().limits().argument_size.to_string();
    assert_fails(refused, ErrorKind::LimitExceeded, &["5024", &limit]);
    q.single_task(out.write(), move |out| out[0] = fits[out[0] as usize])?;
    assert_eq!(out.to_vec()?, [7]);
    Ok(())
}

#[test]
fn a_brief_kernel_runs_each_of_many_work_items_once() -> falx::Result<()> {
    let q = queue();
    // A GPU gives each of its threads several of these.
    let len = if q.device().kind() == falx::DeviceKind::Gpu {
        20_000_003
    } else {
        1003
    };
    let counts = Buffer::<u32>::zeroed(len)?;
    q.parallel_for(len, counts.write(), |i, count| *count += 1 + i as u32)?;
    assert!(counts.to_vec()?.into_iter().eq(1..=len as u32));
    let short = Buffer::<u8>::zeroed(len - 1)?;
    let failed = q.parallel_for(len, (counts.write(), short.read()), |i, (count, short)| {
        *count = short[i].into()
    })?;
    assert_eq!(failed.wait().unwrap_err().work_item(), Some(&[len - 1][..]));
    Ok(())
}
