#[falx::polymorphic]
trait Shape {}

impl Shape for [u8; 25] {}

fn main() {
    falx::Object::<dyn Shape>::new([0; 25]);
}
