#[derive(Clone, Copy, falx::DeviceCopy)]
struct Named {
    name: &'static str,
}

fn main() {}
