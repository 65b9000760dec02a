#[falx::polymorphic]
trait Shape {
    #[falx::indirectly_callable]
    fn declared(&self);
    fn two_sets(&self) {}
    fn twice(&self) {}
}

#[falx::indirectly_callable]
fn free() {}

#[falx::polymorphic]
struct Square;

#[falx::polymorphic(sized)]
trait Solid {}

#[derive(Clone, Copy, falx::DeviceCopy)]
struct Cube(#[device_copy(trusted)] u8);

#[falx::indirectly_callable]
impl Shape for Square {
    fn declared(&self) {}

    #[falx::indirectly_callable(u8, u16)]
    fn two_sets(&self) {}

    #[falx::indirectly_callable(u8)]
    #[falx::indirectly_callable(u16)]
    fn twice(&self) {}
}

fn main() {}
