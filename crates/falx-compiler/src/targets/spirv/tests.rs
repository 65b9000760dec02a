//! Small kernels in LLVM's IR, and what their modules must be like.

use falx_image::catalog::Needs;
use falx_image::launch::SPIRV_ENTRY;
use falx_image::spirv::{Features, Image};
use petgraph::algo::dominators::simple_fast;
use petgraph::algo::is_cyclic_directed;
use petgraph::prelude::DiGraphMap;
use rspirv::dr::{self, Function, Operand};
use rspirv::spirv::{FunctionControl, MemorySemantics, Op};

use super::opencl::{legalize, switched};
use super::vulkan;
use crate::descriptors::Signature;
use crate::llvm::testing::with_module;

/// A kernel, which may call the functions `more`. After its first block come those of `body`.
fn kernel(more: &str, body: &str) -> String {
    let text = format!(
        r#"declare void @"falx_device::group::barrier"() convergent
        declare i64 @falx.spirv.local_id(i64)
        {more}
        define void @{SPIRV_ENTRY}(ptr %launch, ptr %arguments) {{
        entry:
          %id = call i64 @falx.spirv.local_id(i64 0)
          %is_odd = trunc i64 %id to i1
          %shared = load i1, ptr %arguments
          {body}
        }}"#
    );
    text.replace("BARRIER", r#"call void @"falx_device::group::barrier"()"#)
}

/// The Vulkan shader of a [`kernel`].
fn shader(more: &str, body: &str) -> Image {
    with_module(&kernel(more, body), |module| {
        let forms = vulkan::forms(module, Needs::default(), Signature::SINGLE_TASK, u64::MAX);
        forms.unwrap().remove(0).images.remove(0)
    })
}

/// The image of each form of a [`kernel`] for OpenCL.
fn images(more: &str, body: &str) -> Vec<Image> {
    with_module(&kernel(more, body), |module| {
        legalize(module).unwrap();
        let forms = switched(module, Needs::default(), body.contains("BARRIER")).unwrap();
        forms.into_iter().flat_map(|it| it.images).collect()
    })
}

fn parse(image: &Image) -> dr::Module {
    dr::load_bytes(&image.module).unwrap()
}

fn count(image: &Image, op: Op) -> usize {
    (parse(image).all_inst_iter())
        .filter(|it| it.class.opcode == op)
        .count()
}

/// Whether no cycle is left without the edges that lead to a dominator.
fn is_reducible(function: &Function) -> bool {
    let label = |block: &dr::Block| block.label_id().unwrap();
    let mut graph = DiGraphMap::<u32, ()>::new();
    function
        .blocks
        .iter()
        .for_each(|it| _ = graph.add_node(label(it)));
    for block in &function.blocks {
        for operand in &block.instructions.last().unwrap().operands {
            if let &Operand::IdRef(to) = operand
                && graph.contains_node(to)
            {
                graph.add_edge(label(block), to, ());
            }
        }
    }
    let tree = simple_fast(&graph, label(&function.blocks[0]));
    let is_forward = |&(from, to, _): &(u32, u32, &())| {
        tree.dominators(from)
            .is_some_and(|mut all| all.all(|it| it != to))
    };
    let forward = graph
        .all_edges()
        .filter(is_forward)
        .map(|(from, to, _)| (from, to));
    !is_cyclic_directed(&DiGraphMap::<u32, ()>::from_edges(forward))
}

#[test]
fn no_loop_has_two_ways_in() {
    let in_loop = |call: &str| {
        format!(
            "br label %header
            header: br i1 %is_odd, label %extra, label %latch
            extra:
              {call}
              br label %latch
            latch: br i1 %shared, label %header, label %done
            done: ret void"
        )
    };
    let tangled = "br i1 %is_odd, label %one, label %two
        one: br label %two
        two: br i1 %shared, label %one, label %done
        done: ret void";
    let again = "call void @again(i1 %shared, i1 %is_odd)";
    let recursive = format!(
        "define void @again(i1 %is_odd, i1 %shared) {{ {} }}",
        in_loop(again)
    );
    for (more, body) in [
        ("", tangled),
        ("", &in_loop("BARRIER")),
        (&recursive, &in_loop(again)),
    ] {
        for image in images(more, body).into_iter().chain([shader(more, body)]) {
            assert!(parse(&image).functions.iter().all(is_reducible), "{body}");
        }
    }
}

#[test]
fn barriers_stay_apart_only_under_shared_branches_on_a_device_that_has_those() {
    for (test, expected) in [("%shared", [2, 1]), ("%is_odd", [1, 1])] {
        let body = format!(
            "br i1 {test}, label %one, label %two
            one:
              BARRIER
              ret void
            two:
              BARRIER
              ret void"
        );
        let images = images("", &body);
        assert_eq!(
            Vec::from_iter(images.iter().map(|it| count(it, Op::ControlBarrier))),
            expected
        );
        assert_eq!(images[1].features, Features::NONE);
    }
}

#[test]
fn only_a_form_for_whole_groups_tests_its_ids() {
    let [exact, padded] = &images("", "ret void")[..] else {
        panic!("it has two forms");
    };
    assert!(exact.features.contains(Features::PARTIAL_GROUPS) && padded.features == Features::NONE);
    assert_eq!(
        [exact, padded].map(|it| count(it, Op::BranchConditional)),
        [0, 3]
    );
}

#[test]
fn an_atomic_asks_for_its_ordering_and_is_plain_in_private_memory() {
    for (ordering, features) in [
        ("monotonic", Features::NONE),
        ("release", Features::ACQ_REL),
        ("seq_cst", Features::SEQ_CST),
    ] {
        let body = format!(
            "%own = alloca i32
            %either = select i1 %is_odd, ptr %own, ptr %arguments
            atomicrmw add ptr %either, i32 1 {ordering}
            ret void"
        );
        let image = images("", &body).pop().unwrap();
        assert_eq!(image.features, features);
        let ops = [Op::GenericCastToPtrExplicit, Op::AtomicIAdd];
        assert_eq!(ops.map(|op| count(&image, op)), [2, 1]);
    }
}

#[test]
fn a_shaders_loop_has_one_branch_to_its_next_round() {
    let body = "br label %header
        header: br i1 %is_odd, label %one, label %two
        one:
          %again = load volatile i1, ptr %arguments
          br i1 %again, label %header, label %two
        two:
          %more = load volatile i1, ptr %arguments
          br i1 %more, label %header, label %done
        done: ret void";
    let module = parse(&shader("", body));
    let is_loop = |it: &&dr::Instruction| it.class.opcode == Op::LoopMerge;
    let (loops, others): (Vec<_>, Vec<_>) = module.all_inst_iter().partition(is_loop);
    assert_eq!(loops.len(), 1);
    let latch = &loops[0].operands[1];
    let branches = others.iter().filter(|it| it.operands.contains(latch));
    assert_eq!(branches.count(), 1);
}

/// How many instructions a function has once a driver has inlined every call.
fn inlined_size(module: &dr::Module, function: u32) -> usize {
    let function = module
        .functions
        .iter()
        .find(|it| it.def_id() == Some(function));
    let size = |it: &dr::Instruction| match it.class.opcode {
        Op::FunctionCall => inlined_size(module, it.operands[0].unwrap_id_ref()),
        _ => 1,
    };
    function.unwrap().all_inst_iter().map(size).sum()
}

#[test]
fn a_shader_does_not_double_with_each_layer_of_calls() {
    const LAYERS: usize = 16;
    let layer = |depth: usize| {
        let call = format!("call void @layer{}(ptr %to)", depth - 1);
        format!("define void @layer{depth}(ptr %to) {{\n{call}\n{call}\nret void\n}}\n")
    };
    let leaf =
        "define void @layer0(ptr %to) {\natomicrmw add ptr %to, i32 1 monotonic\nret void\n}\n";
    let layers = String::from_iter((1..=LAYERS).map(layer)) + leaf;
    let body =
        format!("%to = load ptr, ptr %arguments\ncall void @layer{LAYERS}(ptr %to)\nret void");
    let module = parse(&shader(&layers, &body));
    let size = inlined_size(&module, module.entry_points[0].operands[1].unwrap_id_ref());
    assert!(size < 1 << LAYERS, "{size}");
}

#[test]
fn a_shader_asks_for_no_real_call_and_no_wide_quotient() {
    let more = "define i64 @apart(i64 %a, i64 %b) cold noinline {
          %rest = urem i64 %a, %b
          ret i64 %rest
        }";
    let body = "%to = load ptr, ptr %arguments
        %divisor = load i64, ptr %to
        %rest = call i64 @apart(i64 %id, i64 %divisor)
        store i64 %rest, ptr %to
        ret void";
    let module = parse(&shader(more, body));
    let inlined = Operand::FunctionControl(FunctionControl::NONE);
    assert!(module.functions.len() > 1);
    assert!((module.functions.iter()).all(|it| it.def.as_ref().unwrap().operands[0] == inlined));
    let is_word = |it: &&dr::Instruction| {
        it.class.opcode == Op::TypeInt && it.operands[0] == Operand::LiteralBit32(64)
    };
    let word = module.all_inst_iter().find(is_word).unwrap().result_id;
    let mut quotients =
        (module.all_inst_iter()).filter(|it| matches!(it.class.opcode, Op::UDiv | Op::UMod));
    assert!(quotients.all(|it| it.result_type != word));
}

#[test]
fn a_shader_stores_aligned_neighbours_together() {
    for (alignment, quads) in [(16, 1), (8, 0)] {
        let store = |index: usize| {
            let alignment = [alignment, 4, 8, 4][index];
            format!(
                "%at{index} = getelementptr i32, ptr %to, i64 {index}\nstore i32 %small, ptr %at{index}, align {alignment}\n"
            )
        };
        let stores = String::from_iter((0..4).map(store));
        let body = format!(
            "%to = load ptr, ptr %arguments\n%small = trunc i64 %id to i32\n{stores}ret void"
        );
        assert_eq!(count(&shader("", &body), Op::CompositeConstruct), quads);
    }
}

#[test]
fn a_barrier_orders_global_memory_only_after_an_access_to_it() {
    let store = "store i64 %id, ptr %to\n";
    for (before, after) in [(store, ""), ("", store)] {
        let body = format!("%to = load ptr, ptr %arguments\n{before}BARRIER\n{after}ret void");
        let module = parse(&shader("", &body));
        let find = |test: &dyn Fn(&dr::Instruction) -> bool| {
            module.all_inst_iter().find(|it| test(it)).unwrap()
        };
        let semantics = find(&|it| it.class.opcode == Op::ControlBarrier).operands[2].id_ref_any();
        let bits = find(&|it| it.result_id == semantics).operands[0].unwrap_literal_bit32();
        assert_eq!(
            bits & MemorySemantics::UNIFORM_MEMORY.bits() != 0,
            before == store
        );
    }
}

#[test]
fn a_shared_value_that_each_way_computes_keeps_a_shaders_barriers_apart() {
    let body = "br i1 %is_odd, label %one, label %two
        one:
          %first = load i8, ptr %arguments
          br label %join
        two:
          %second = load i8, ptr %arguments
          br label %join
        join:
          %same = phi i8 [%first, %one], [%second, %two]
          %test = icmp eq i8 %same, 3
          br i1 %test, label %extra, label %all
        extra:
          BARRIER
          br label %all
        all:
          BARRIER
          ret void";
    assert_eq!(count(&shader("", body), Op::ControlBarrier), 2);
}

#[test]
fn a_shader_disguises_a_clamped_index_into_its_own_array() {
    let disguises = |index: &str| {
        let body = format!(
            "%array = alloca [8 x i32]
            %clamped = call i64 @llvm.umin.i64(i64 %id, i64 7)
            %element = getelementptr i32, ptr %array, i64 {index}
            store i32 1, ptr %element
            ret void"
        );
        count(
            &shader("declare i64 @llvm.umin.i64(i64, i64)", &body),
            Op::BitwiseXor,
        )
    };
    assert_eq!(disguises("%clamped"), disguises("%id") + 1);
}

/// Whether each Vulkan shader of a [`kernel`] may nest too deep for lavapipe.
fn are_deep(body: &str) -> Vec<bool> {
    with_module(&kernel("", body), |module| {
        let forms = vulkan::forms(module, Needs::default(), Signature::SINGLE_TASK, u64::MAX);
        let images = forms.unwrap().into_iter().flat_map(|it| it.images);
        Vec::from_iter(images.map(|it| it.features.contains(Features::DEEP_NESTING)))
    })
}

#[test]
fn a_long_row_of_exits_from_a_loop_does_not_nest_deep() {
    let exit = |it| {
        format!(
            "row{it}: %stop{it} = load volatile i1, ptr %from br i1 %stop{it}, label %end, label %row{}\n",
            it + 1
        )
    };
    let body = format!(
        "%from = load ptr, ptr %arguments br label %row0 {} row200: br label %row0 end: ret void",
        String::from_iter((0..200).map(exit))
    );
    assert_eq!(are_deep(&body), [false]);
}

#[test]
fn a_shader_that_may_nest_too_deep_is_followed_by_one_that_does_not() {
    let switch = |arms: usize| {
        let cases = String::from_iter((0..arms).map(|it| format!("i64 {it}, label %arm{it} ")));
        let arm = |it| format!("arm{it}: store volatile i32 {it}, ptr %to br label %end\n");
        format!(
            "%to = load ptr, ptr %arguments switch i64 %id, label %end [{cases}] {} end: ret void",
            String::from_iter((0..arms).map(arm))
        )
    };
    assert_eq!(are_deep(&switch(60)), [false]);
    assert_eq!(are_deep(&switch(80)), [true, false]);
}
