trait Shape {}

impl Shape for u8 {}

fn main() {
    falx::Object::<dyn Shape>::new(1u8);
}
