//! Kernels that ask for real function pointers. A device without them must give the same results.

use falx::options::{Calls, DefaultSet, FunctionPointers, StackSize};
use falx::{Aspect, Buffer, DeviceCopy, ErrorKind, FnPtr, Object, Queue, Result};
use falx_image::spirv::Features;

use crate::support::{assert_fails, compiled_queue, has_images, images, queue};

struct Products;

#[falx::polymorphic]
trait Term {
    fn value(&self, terms: &[Object<dyn Term>]) -> f32;
}

#[derive(Clone, Copy, DeviceCopy)]
struct Number(f32);

/// `a * a + b`, for the terms with these indices.
#[derive(Clone, Copy, DeviceCopy)]
struct Product(usize, usize);

#[derive(Clone, Copy, DeviceCopy)]
struct Apply(FnPtr<dyn Fn(f32) -> f32>, usize);

#[derive(Clone, Copy, DeviceCopy)]
struct Root(f64);

impl Term for Number {
    #[falx::indirectly_callable]
    fn value(&self, _: &[Object<dyn Term>]) -> f32 {
        self.0
    }
}

impl Term for Product {
    #[falx::indirectly_callable(Products)]
    fn value(&self, terms: &[Object<dyn Term>]) -> f32 {
        let [a, b] = [self.0, self.1].map(|it| terms[it].value(terms));
        a * a + b
    }
}

impl Term for Apply {
    fn value(&self, terms: &[Object<dyn Term>]) -> f32 {
        (self.0)(terms[self.1].value(terms))
    }
}

impl Term for Root {
    fn value(&self, _: &[Object<dyn Term>]) -> f32 {
        self.0.sqrt() as f32
    }
}

fn values(q: &Queue, stack: usize, terms: &[Object<dyn Term>]) -> Result<Vec<f32>> {
    let (terms, out) = (Buffer::from_vec(terms.into()), Buffer::zeroed(terms.len())?);
    let sets = (q.with(Calls::<Products>::new())).with(Calls::<DefaultSet>::new());
    sets.with(FunctionPointers)
        .with(StackSize(stack))
        .parallel_for(out.len(), (terms.read(), out.write()), |i, (terms, out)| {
            *out = terms[i].value(terms)
        })?;
    out.to_vec()
}

#[test]
fn sets_call_each_other_and_themselves_with_the_hosts_rounding() {
    let terms = [
        Object::new(Number(1.0 + 1.0 / 4096.0)),
        Object::new(Number(-1.0)),
        // A fused multiplication and addition would keep one more bit.
        Object::new(Product(0, 1)),
        Object::new(Apply(FnPtr::<dyn Fn(f32) -> f32>::new(f32::sqrt), 2)),
        Object::new(Apply(FnPtr::<dyn Fn(f32) -> f32>::new(|x| x + 3.0), 3)),
        Object::<dyn Term>::new(Product(4, 2)),
    ];
    let wanted = terms.map(|it| it.value(&terms));
    let q = queue();
    // No OpenCL driver's own stack is trusted with 1 MiB, and CUDA refuses that much.
    let is_cuda = q.device().id().starts_with("cuda");
    for stack in [8 << 10, if is_cuda { 16 << 10 } else { 1 << 20 }] {
        assert_eq!(values(&q, stack, &terms).unwrap(), wanted);
    }
}

#[test]
fn a_call_may_have_only_one_function_to_choose_from() -> Result<()> {
    let halve = FnPtr::<dyn Fn(i16, u8) -> i16>::new(|x, by| x >> by);
    let x = Buffer::from_vec(vec![2, 4]);
    (queue().with(FunctionPointers)).parallel_for(2, x.write(), move |_, x| *x = halve(*x, 1))?;
    assert_eq!(x.to_vec()?, [1, 2]);
    Ok(())
}

#[test]
fn a_method_can_panic_or_run_out_of_stack() {
    let Some(q) = compiled_queue() else { return };
    let only = |term| values(&q, 8 << 10, &[Object::new(term)]);
    assert_fails(only(Product(7, 7)), ErrorKind::Panic, &["the index is 7"]);
    assert_fails(only(Product(0, 0)), ErrorKind::StackOverflow, &["8192"]);
}

#[test]
fn a_set_with_f64_has_a_twin_for_a_device_without() {
    let q = queue();
    let terms = [Object::new(Number(5.0)), Object::new(Root(16.0))];
    assert_eq!(values(&q, 8 << 10, &terms[..1]).unwrap(), [5.0]);
    let both = values(&q, 8 << 10, &terms);
    match q.device().has(Aspect::Fp64) {
        true => assert_eq!(both.unwrap(), [5.0, 4.0]),
        false => _ = assert_fails(both, ErrorKind::KernelNotSupported, &["fp64", "Root"]),
    }
}

#[test]
fn each_set_has_an_image_that_only_a_device_with_the_extension_gets() {
    if !has_images("opencl") {
        return;
    }
    let kernel = images().find(|it| it.name.contains("function_pointers::values"));
    let kernel = kernel.unwrap();
    let all = kernel.of("opencl").filter(|it| it.guard.is_none());
    let forms = all.flat_map(|it| it.code.as_ref().unwrap().spirv().unwrap().0.clone());
    let spirv = falx_image::spirv::Spirv(forms.collect());
    let linked = |features| {
        let (_, images) = spirv
            .choose(features | Features::RECURSION | Features::SHARED_BRANCHES)
            .unwrap();
        Vec::from_iter(images.iter().map(|image| {
            let extension = b"SPV_INTEL_function_pointers";
            (
                (image.set.as_ref()).and_then(|it| it.rsplit("::").next()),
                (image.module.windows(extension.len())).any(|it| it == extension),
                image.features.contains(Features::FP64),
            )
        }))
    };
    for has_fp64 in [true, false] {
        let fp64 = Features::FP64.when(has_fp64);
        assert_eq!(linked(fp64), [(None, false, has_fp64)]);
        assert_eq!(
            linked(fp64 | Features::FUNCTION_POINTERS),
            [
                (None, true, false),
                (Some("DefaultSet"), true, has_fp64),
                (Some("Products"), true, false)
            ]
        );
    }
}
