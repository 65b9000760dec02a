use std::sync::OnceLock;

static KEPT: OnceLock<&[u8]> = OnceLock::new();

fn main() -> falx::Result<()> {
    let bytes = falx::Buffer::from_vec(vec![0u8; 3]);
    falx::Queue::new()?.single_task(bytes.read(), |bytes| KEPT.set(bytes).unwrap())?.wait()
}
