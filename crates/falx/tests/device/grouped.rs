//! Objects stored class by class.

use falx::{Buffer, DeviceCopy, ErrorKind, Grouped, Object, Result};

use crate::support::{assert_fails, queue};

#[falx::polymorphic]
trait Particle {
    fn mass(&self) -> u64;
    fn grow(&mut self);
}

#[derive(Clone, Copy, DeviceCopy)]
struct Ghost;

#[derive(Clone, Copy, DeviceCopy)]
struct Light([u8; 3]);

#[derive(Clone, Copy, DeviceCopy)]
#[repr(align(16))]
struct Heavy(u8, u64);

impl Particle for Ghost {
    fn mass(&self) -> u64 {
        0
    }
    fn grow(&mut self) {}
}

impl Particle for Light {
    fn mass(&self) -> u64 {
        self.0.iter().map(|&it| u64::from(it)).sum()
    }
    fn grow(&mut self) {
        self.0[2] += 1;
    }
}

impl Particle for Heavy {
    fn mass(&self) -> u64 {
        u64::from(self.0) + self.1
    }
    fn grow(&mut self) {
        self.1 *= 2;
    }
}

type Any = Object<dyn Particle>;

fn particle(i: usize) -> Any {
    match i * i % 7 % 3 {
        0 => Object::new(Ghost),
        1 => Object::new(Light([i as u8, 1, 2])),
        _ => Object::new(Heavy(1, 1000 + i as u64)),
    }
}

fn masses(all: &Grouped<dyn Particle>) -> Result<Vec<(usize, u64)>> {
    let out = Buffer::from_vec(vec![(0, 0); all.len()]);
    queue().parallel_for(all.len(), all.visit(out.write()), |_, (index, it, out)| {
        *out = (index, it.mass())
    })?;
    out.to_vec()
}

fn wanted(objects: &[Any]) -> Vec<(usize, u64)> {
    objects.iter().map(|it| it.mass()).enumerate().collect()
}

#[test]
fn objects_keep_their_indices_and_are_visited_class_by_class() -> Result<()> {
    let q = queue();
    for len in [0, 1, 255, 257, 5000] {
        let objects: Vec<Any> = (0..len).map(particle).collect();
        let all = Grouped::new(&q, &Buffer::from_vec(objects.clone()))?;
        assert_eq!(masses(&all)?, wanted(&objects));

        let (sizes, by_index) = (Buffer::<u64>::zeroed(len)?, Buffer::<u64>::zeroed(len)?);
        let accessors = all.visit((sizes.scatter(), all.read(), by_index.write()));
        q.parallel_for(len, accessors, |item, (index, it, (sizes, all, next))| {
            sizes.set(item, size_of_val(it) as u64);
            *next = all[(index + 1) % all.len()].mass();
        })?;
        let mut sizes = sizes.to_vec()?;
        // Each class starts on a multiple of 16 bytes, and there is no other padding.
        let bytes = sizes.iter().sum::<u64>() as usize;
        assert!((bytes..bytes + 16).contains(&all.value_bytes()));
        sizes.dedup();
        assert!(sizes.len() <= 3, "{sizes:?}");
        assert!(
            by_index
                .to_vec()?
                .into_iter()
                .eq((0..len).map(|i| objects[(i + 1) % len].mass()))
        );
    }
    Ok(())
}

#[test]
fn kernels_change_objects_and_their_classes() -> Result<()> {
    fn decay(object: &mut Any) {
        if object.mass() % 4 == 1 {
            *object = Object::new(Heavy(2, object.mass()));
        } else if object.is::<Heavy>() {
            *object = Object::new(Ghost);
        }
    }
    let q = queue();
    let mut objects: Vec<Any> = (0..700).map(particle).collect();
    let mut all = Grouped::new(&q, &Buffer::from_vec(objects.clone()))?;
    q.parallel_for(700, all.visit_mut(()), |_, (index, it, ())| {
        (0..index % 3).for_each(|_| it.grow())
    })?;
    all.regroup(&q, |all| {
        q.parallel_for(700, all.write(), |_, object| decay(object))
    })?;

    for (index, object) in objects.iter_mut().enumerate() {
        (0..index % 3).for_each(|_| object.grow());
        decay(object);
    }
    assert_eq!(masses(&all)?, wanted(&objects));
    assert_eq!(wanted(&all.to_objects(&q)?.to_vec()?), wanted(&objects));

    let failed = all.regroup(&q, |all| {
        q.parallel_for(700, all.write(), |_, _| panic!("no"))
    });
    assert_fails(failed, ErrorKind::Panic, &["no"]);
    assert_eq!(masses(&all)?, wanted(&objects));
    Ok(())
}

#[test]
fn a_visit_must_match_its_launch_and_cannot_alias() -> Result<()> {
    let q = queue();
    let all = Grouped::new(&q, &Buffer::from_vec((0..5).map(particle).collect()))?;
    assert_fails(
        q.parallel_for(6, all.visit(()), |_, _| {}),
        ErrorKind::InvalidRange,
        &["6", "5 objects"],
    );
    assert_fails(
        q.parallel_for(5, all.visit_mut(all.read()), |_, _| {}),
        ErrorKind::OverlappingAccess,
        &[],
    );
    Ok(())
}

#[test]
fn grouping_cannot_be_recorded() {
    let objects = Buffer::from_vec(vec![particle(1)]);
    let recorded = queue().record(|q| Grouped::new(q, &objects));
    assert_fails(recorded, ErrorKind::InvalidUse, &["grouping", "recorded"]);
}
