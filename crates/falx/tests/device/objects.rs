//! Trait objects as data.

use std::fmt::Display;

use falx::{Buffer, Device, DeviceCopy, ErrorKind, FnPtr, Object, Queue, usm};

use crate::support::{is_compiled, queue};

#[falx::polymorphic]
trait Named {
    fn letter(&self) -> char;
}

#[falx::polymorphic]
trait Counted {
    fn corners(&self) -> u32 {
        0
    }
}

#[falx::polymorphic]
trait Shape: Named + Counted {
    fn area(&self) -> f32;
    fn scale(&mut self, by: f32);
}

#[derive(Clone, Copy, Debug, PartialEq, DeviceCopy)]
struct Circle(f32);

#[derive(Clone, Copy, DeviceCopy)]
struct Box<const SIDES: usize>([f32; SIDES]);

impl Named for Circle {
    fn letter(&self) -> char {
        'c'
    }
}

impl Counted for Circle {}

impl Shape for Circle {
    fn area(&self) -> f32 {
        3.0 * self.0 * self.0
    }
    fn scale(&mut self, by: f32) {
        self.0 *= by;
    }
}

impl<const SIDES: usize> Named for Box<SIDES> {
    fn letter(&self) -> char {
        'b'
    }
}

impl<const SIDES: usize> Counted for Box<SIDES> {
    fn corners(&self) -> u32 {
        1 << SIDES
    }
}

impl<const SIDES: usize> Shape for Box<SIDES> {
    fn area(&self) -> f32 {
        self.0.iter().product()
    }
    fn scale(&mut self, by: f32) {
        self.0 = self.0.map(|side| side * by);
    }
}

type AnyShape = Object<dyn Shape>;

fn shape(i: usize) -> AnyShape {
    match i % 3 {
        0 => Object::new(Circle(i as f32)),
        1 => Object::new(Box([i as f32, 2.0])),
        _ => Object::new(Box([1.0, 2.0, 3.0, 4.0, 5.0, i as f32])),
    }
}

fn areas(q: &Queue, shapes: &Buffer<AnyShape>) -> falx::Result<Vec<f32>> {
    let out = Buffer::from_vec(vec![0.0; shapes.len()]);
    q.parallel_for(
        out.len(),
        (shapes.read(), out.write()),
        |i, (shapes, out)| *out = shapes[i].area(),
    )?;
    out.to_vec()
}

#[test]
fn an_objects_size_is_its_room_and_an_id() {
    assert_eq!(size_of::<Object<dyn Shape, 0>>(), 16);
    assert_eq!(size_of::<Object<dyn Shape, 8>>(), 16);
    assert_eq!(size_of::<Object<dyn Shape, 9>>(), 32);
    assert_eq!(size_of::<AnyShape>(), 32);
}

#[test]
fn objects_built_anywhere_are_called_anywhere() {
    let wanted: Vec<f32> = (0..300).map(|i| shape(i).area()).collect();
    let queues = Vec::from_iter(
        Device::all()
            .iter()
            .map(|device| Queue::on(device).unwrap()),
    );
    for builder in &queues {
        // The host builds the even ones.
        let shapes = Buffer::from_vec((0..300).map(|i| shape(i & !1)).collect());
        let build = |i: usize, slot: &mut AnyShape| {
            if i % 2 == 1 {
                *slot = shape(i);
            }
        };
        builder.parallel_for(300, shapes.write(), build).unwrap();
        for caller in &queues {
            assert_eq!(areas(caller, &shapes).unwrap(), wanted);
        }
        assert!(
            shapes
                .to_vec()
                .unwrap()
                .iter()
                .map(|it| it.area())
                .eq(wanted.iter().copied())
        );
    }
}

#[test]
fn a_class_that_only_a_kernel_builds_is_known_to_the_host() {
    #[derive(Clone, Copy, DeviceCopy)]
    struct Rare(char);
    impl Named for Rare {
        fn letter(&self) -> char {
            self.0
        }
    }
    let slot = Buffer::from_vec(vec![None::<Object<dyn Named>>]);
    (queue().single_task(slot.write(), |slot| slot[0] = Some(Object::new(Rare('r'))))).unwrap();
    assert_eq!(slot.to_vec().unwrap()[0].unwrap().letter(), 'r');
}

#[test]
fn defaults_supertraits_upcasts_mutation_and_downcasts_work() {
    #[inline(never)]
    fn corners(counted: &dyn Counted) -> u32 {
        counted.corners()
    }
    fn survey(shape: &mut AnyShape) -> (char, u32, u32, usize, Option<Circle>) {
        shape.scale(2.0);
        if let Some(circle) = shape.downcast_mut::<Circle>() {
            circle.0 += 1.0;
        }
        let upcast: &dyn Counted = &**shape;
        let circle = shape.downcast_ref().copied();
        (
            shape.letter(),
            upcast.corners(),
            corners(upcast),
            size_of_val(&**shape),
            circle,
        )
    }
    let (shapes, out) = (
        Buffer::from_vec((0..9).map(shape).collect()),
        Buffer::from_vec(vec![None; 9]),
    );
    let accessors = (shapes.write(), out.write());
    (queue().parallel_for(9, accessors, |_, (shape, out)| *out = Some(survey(shape)))).unwrap();
    let out = out.to_vec().unwrap();
    assert_eq!(out[3], Some(('c', 0, 0, 4, Some(Circle(7.0)))));
    assert_eq!(out[5], Some(('b', 64, 64, 24, None)));
    assert_eq!(
        out,
        (0..9)
            .map(|i| Some(survey(&mut shape(i))))
            .collect::<Vec<_>>()
    );
    assert_eq!(shapes.to_vec().unwrap()[4].area(), 32.0);
}

#[test]
fn generic_traits_and_nested_objects_work_when_captured() {
    #[falx::polymorphic]
    trait Map<T> {
        type Output: Copy;
        fn apply(&self, value: T) -> Self::Output;
    }
    type Step<const N: usize> = Object<dyn Map<u32, Output = u64>, N>;
    #[derive(Clone, Copy, DeviceCopy)]
    struct Add<T>(T);
    #[derive(Clone, Copy, DeviceCopy)]
    enum Either {
        Twice(Step<8>),
        Area(AnyShape),
    }
    impl<T: Copy + Into<u64>, V: Into<u64>> Map<V> for Add<T> {
        type Output = u64;
        fn apply(&self, value: V) -> u64 {
            self.0.into() + value.into()
        }
    }
    impl Map<u32> for Either {
        type Output = u64;
        fn apply(&self, value: u32) -> u64 {
            match self {
                Self::Twice(inner) => inner.apply(inner.apply(value) as u32),
                Self::Area(shape) => shape.area() as u64,
            }
        }
    }
    let steps: [Step<48>; 3] = [
        Object::new(Add(1u8)),
        Object::new(Either::Twice(Object::new(Add(100u32)))),
        Object::new(Either::Area(shape(3))),
    ];
    let out = Buffer::from_vec(vec![0; 3]);
    (queue().parallel_for(3, out.write(), move |i, out| *out = steps[i].apply(5))).unwrap();
    assert_eq!(out.to_vec().unwrap(), [6, 205, 27]);
}

#[test]
fn a_foreign_trait_works() {
    let things: Vec<Object<dyn Display>> = vec![
        falx::object!(-12i8 => Display),
        falx::object!('é' => Display),
    ];
    let (things, out) = (Buffer::from_vec(things), Buffer::from_vec(vec![0; 2]));
    let accessors = (things.read(), out.write());
    (queue().parallel_for(2, accessors, |i, (things, out)| {
        *out = things[i].to_string().len()
    }))
    .unwrap();
    assert_eq!(out.to_vec().unwrap(), [3, 2]);
}

#[test]
fn an_unknown_class_id_is_an_error() {
    let of_another_trait = Object::<dyn Named>::new(Circle(1.0));
    // SAFETY: an object with an invalid id is promised to fail cleanly.
    let forged: [AnyShape; 2] = unsafe {
        [
            std::mem::zeroed(),
            std::mem::transmute_copy(&of_another_trait),
        ]
    };
    for object in forged {
        let error = areas(&queue(), &Buffer::from_vec(vec![shape(0), object])).unwrap_err();
        let kind = if is_compiled() {
            ErrorKind::UnknownCallee
        } else {
            ErrorKind::Panic
        };
        assert_eq!(
            (error.kind(), error.work_item()),
            (kind, Some(&[1][..])),
            "{error}"
        );
    }
}

#[test]
fn a_trait_its_classes_and_its_kernels_may_be_in_four_crates() {
    let q = queue();
    let (signals, out) = (
        signal_builder::build(&q, 4).unwrap(),
        Buffer::from_vec(vec![0; 4]),
    );
    let accessors = (signals.read(), out.write());
    (q.parallel_for(4, accessors, |i, (signals, out)| {
        *out = signals[i].unwrap().at(6)
    }))
    .unwrap();
    assert_eq!(out.to_vec().unwrap(), [6, 1, 18, 0]);
}

#[test]
fn functions_and_plain_closures_are_data() {
    fn halve(x: u32, _: bool) -> u32 {
        x / 2
    }
    type Step = FnPtr<dyn Fn(u32, bool) -> u32>;
    assert_eq!(size_of::<Step>(), 8);
    let q = queue();
    let steps = Buffer::from_vec(vec![
        Step::new(halve),
        Step::new(|x, add| x + u32::from(add)),
        Step::new(halve),
    ]);
    (q.single_task(steps.write(), |steps| steps[2] = Step::new(|x, _| x * x))).unwrap();
    let last = falx::fn_ptr!(|all: &[u32]| all[all.len() - 1] => Fn(&[u32]) -> u32);
    let out = Buffer::from_vec(vec![0; 3]);
    let accessors = (steps.read(), out.write());
    (q.parallel_for(3, accessors, move |i, (steps, out)| {
        *out = steps[i](last(&[1, 10]), true)
    }))
    .unwrap();
    assert_eq!(out.to_vec().unwrap(), [5, 11, 100]);

    let steps = steps.to_vec().unwrap();
    assert_eq!(steps[2](7, false), 49);
    assert!(steps[0] == Step::new(halve) && steps[0] != steps[2]);
}

#[test]
fn objects_in_usm_are_called() {
    let q = queue();
    let shapes = usm::DeviceMemory::new(q.device(), 3, shape(0)).unwrap();
    let (shapes_at, out) = (shapes.ptr(), Buffer::from_vec(vec![0.0; 3]));
    // SAFETY: each work-item has its own element.
    let build = move |i: usize, ()| unsafe { shapes_at.set(i, shape(i * (i + 1) / 2)) };
    q.parallel_for(3, (), build).unwrap().wait().unwrap();
    // SAFETY: nothing writes them any more.
    let kernel = move |i: usize, out: &mut f32| *out = unsafe { shapes_at.get(i) }.area();
    q.parallel_for(3, out.write(), kernel).unwrap();
    assert_eq!(out.to_vec().unwrap(), [0.0, 2.0, 27.0]);
}
