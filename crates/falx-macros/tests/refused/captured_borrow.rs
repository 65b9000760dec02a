fn main() -> falx::Result<()> {
    let table = [1, 2, 3];
    let out = falx::Buffer::from_vec(vec![0; 3]);
    falx::Queue::new()?.parallel_for(3, out.write(), |i, out| *out = table[i])?.wait()
}
