//! One hierarchy as trait objects, as an enum and as generics, with the time of each.
//!
//! ```text
//! cargo falx run --release --example three_ways
//! ```

use std::time::Instant;

use falx::{Buffer, DeviceCopy, Object, Queue};

#[falx::polymorphic]
trait Shape {
    fn area(&self) -> f32;
}

#[derive(Clone, Copy, DeviceCopy)]
struct Circle(f32);

#[derive(Clone, Copy, DeviceCopy)]
struct Rectangle(f32, f32);

impl Shape for Circle {
    fn area(&self) -> f32 {
        std::f32::consts::PI * self.0 * self.0
    }
}

impl Shape for Rectangle {
    fn area(&self) -> f32 {
        self.0 * self.1
    }
}

/// The hierarchy flattened by hand, as other toolchains require. Each new class means editing it.
#[derive(Clone, Copy, DeviceCopy)]
enum Flat {
    Circle(Circle),
    Rectangle(Rectangle),
}

impl Shape for Flat {
    fn area(&self) -> f32 {
        match self {
            Self::Circle(circle) => circle.area(),
            Self::Rectangle(rectangle) => rectangle.area(),
        }
    }
}

const LEN: usize = 1 << 23;
const REPEATS: u32 = 20;

/// The seconds that one pass over `shapes` takes, and their total area.
fn measure<T: DeviceCopy>(
    q: &Queue,
    shapes: Vec<T>,
    area: impl Fn(&T) -> f32 + Copy + Send + Sync + 'static,
) -> falx::Result<(f64, f64)> {
    let (areas, shapes) = (
        Buffer::<f32>::zeroed(shapes.len())?,
        Buffer::from_vec(shapes),
    );
    let pass = || {
        q.parallel_for(
            areas.len(),
            (shapes.read(), areas.write()),
            move |i, (shapes, out)| *out = area(&shapes[i]),
        )
    };
    pass()?.wait()?;
    let start = Instant::now();
    for _ in 0..REPEATS {
        pass()?;
    }
    q.wait()?;
    let seconds = (start.elapsed() / REPEATS).as_secs_f64();
    Ok((seconds, areas.to_vec()?.into_iter().map(f64::from).sum()))
}

fn main() -> falx::Result<()> {
    let q = Queue::new()?;
    let (mut objects, mut flat) = (Vec::<Object<dyn Shape, 8>>::new(), Vec::new());
    let (mut circles, mut rectangles) = (Vec::new(), Vec::new());
    for i in 0..LEN {
        let size = (i % 10) as f32;
        if i.count_ones() % 2 == 0 {
            circles.push(Circle(size));
            objects.push(Object::new(Circle(size)));
            flat.push(Flat::Circle(Circle(size)));
        } else {
            rectangles.push(Rectangle(size, 2.0));
            objects.push(Object::new(Rectangle(size, 2.0)));
            flat.push(Flat::Rectangle(Rectangle(size, 2.0)));
        }
    }

    // Generics need a buffer and a launch for each class, and so lose the order of the shapes.
    let parts = [
        measure(&q, circles, Shape::area)?,
        measure(&q, rectangles, Shape::area)?,
    ];
    println!("{LEN} shapes on {}", q.device());
    for (way, (seconds, total)) in [
        ("dyn", measure(&q, objects, |shape| shape.area())?),
        ("enum", measure(&q, flat, Shape::area)?),
        (
            "generics",
            (parts[0].0 + parts[1].0, parts[0].1 + parts[1].1),
        ),
    ] {
        println!("{way:<9}{:8.3} ms   total area {total:.0}", seconds * 1e3);
    }
    Ok(())
}
