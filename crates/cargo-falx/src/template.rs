use falx::{Buffer, Queue};

fn main() -> falx::Result<()> {
    let q = Queue::new()?; // the best device, or the one that FALX_DEVICE names
    let x = Buffer::from_vec(vec![1.0f32, 2.0, 3.0]);
    let y = Buffer::from_vec(vec![10.0f32; 3]);
    let a = 2.0;
    q.parallel_for(x.len(), (x.read(), y.write()), move |i, (x, y)| {
        *y += a * x[i];
    })?;
    println!("{:?} on {}", y.to_vec()?, q.device());
    Ok(())
}
