fn main() -> falx::Result<()> {
    let table = vec![1, 2, 3];
    let out = falx::Buffer::from_vec(vec![0; 3]);
    falx::Queue::new()?.parallel_for(3, out.write(), move |i, out| *out = table[i])?.wait()
}
