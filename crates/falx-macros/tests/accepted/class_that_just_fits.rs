#[falx::polymorphic]
trait Shape {}

impl Shape for [u8; 25] {}

fn main() {
    assert_eq!(size_of_val(&falx::Object::<dyn Shape, 25>::new([0; 25])), 48);
}
