//! One kernel builds an object of a class chosen on the command line, and another calls it.
//!
//! ```text
//! cargo falx run --example construct_and_use -- circle
//! ```

use std::error::Error;
use std::f32::consts::PI;

use falx::{Buffer, DeviceCopy, Object, Queue};

#[falx::polymorphic]
trait Shape {
    fn area(&self) -> f32;
}

#[derive(Clone, Copy, DeviceCopy)]
struct Square {
    side: f32,
}

impl Shape for Square {
    fn area(&self) -> f32 {
        self.side * self.side
    }
}

#[derive(Clone, Copy, DeviceCopy)]
struct Circle {
    radius: f32,
}

impl Shape for Circle {
    fn area(&self) -> f32 {
        PI * self.radius * self.radius
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let class = std::env::args().nth(1).unwrap_or("square".into());
    let round = match class.as_str() {
        "square" => false,
        "circle" => true,
        _ => return Err(format!("there is no class `{class}`; try `square` or `circle`").into()),
    };

    let q = Queue::new()?;
    let shape = Buffer::<Option<Object<dyn Shape>>>::from_vec(vec![None]);
    let area = Buffer::from_vec(vec![0.0]);

    q.single_task(shape.write(), move |shape| {
        shape[0] = Some(if round {
            Object::new(Circle { radius: 2.0 })
        } else {
            Object::new(Square { side: 2.0 })
        });
    })?;
    // This kernel names no class.
    q.single_task((shape.read(), area.write()), |(shape, area)| {
        area[0] = shape[0].unwrap().area();
    })?;

    println!(
        "{}: the {class} has area {}",
        q.device().name(),
        area.to_vec()?[0]
    );
    Ok(())
}
