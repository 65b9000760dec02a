fn main() -> falx::Result<()> {
    let table = vec![(1u64, 2u64, 3u64, 4u64, 5u64)];
    let out = falx::Buffer::from_vec(vec![0; 3]);
    falx::Queue::new()?.parallel_for(3, out.write(), move |i, out| *out = table[i].0)?.wait()
}

// The long element type makes rustc lay its message out in one way, wherever the checkout is.
