use std::marker::PhantomData;

use falx::Buffer;

type Any = PhantomData<fn(&u8)>;
type Static = PhantomData<fn(&'static u8)>;

fn widen(buffer: &Buffer<Any>) -> &Buffer<Static> {
    buffer
}

fn main() {
    widen(&Buffer::from_vec(Vec::new()));
}
