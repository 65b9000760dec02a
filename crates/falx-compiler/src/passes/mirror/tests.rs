use falx_image::mirror::{ImportKind, Mirrored};

use super::*;
use crate::llvm::testing::{item, with_module};

/// Translates a work-item with this body, and returns the result and how often it calls each of `names`.
fn translated<const N: usize>(
    globals: &str,
    body: &str,
    names: [&str; N],
) -> (Mirrored, [usize; N]) {
    with_module(&format!("{globals}\n{}", item(body)), |module| {
        let mirrored = translate(module, Functions::default()).unwrap();
        (mirrored, names.map(|it| module.calls_to(it).len()))
    })
}

#[test]
fn an_object_is_looked_up_once_and_the_stack_never() {
    let body = "
        %own = alloca [2 x i64]
        %object = load ptr, ptr %arguments
        %field = getelementptr inbounds i8, ptr %object, i64 8
        %value = load i64, ptr %field
        store volatile i64 %value, ptr %own
        store i64 %value, ptr %object
        ret void";
    let (mirrored, calls) = translated("", body, [mirror::OFFSET, mirror::VERIFY]);
    assert_eq!((calls, mirrored.uses_atomics), ([1, 2], false));
}

#[test]
fn a_step_back_is_looked_up_by_itself() {
    // A pointer just past a block may be in a page that the mirror lacks.
    let body = "
        %end = load ptr, ptr %arguments
        %last = getelementptr inbounds i8, ptr %end, i64 -8
        %first = getelementptr inbounds i8, ptr %end, i64 -16
        store i64 0, ptr %last
        store i64 0, ptr %first
        ret void";
    assert_eq!(translated("", body, [mirror::OFFSET]).1, [2]);
}

#[test]
fn an_atomic_is_checked_unless_it_is_the_devices_own() {
    let body = "
        %own = alloca i64
        %count = load ptr, ptr %arguments
        %old = atomicrmw add ptr %own, i64 1 monotonic
        %new = atomicrmw add ptr %count, i64 %old monotonic
        ret void";
    let (mirrored, calls) = translated("", body, [mirror::ALLOW]);
    assert_eq!((calls, mirrored.uses_atomics), ([1], true));
}

#[test]
fn a_stored_literal_joins_the_constants_and_a_static_is_imported() {
    let globals = r#"
        @text = internal constant [4 x i8] c"kept"
        @table = internal constant [4 x i8] c"read"
        @falx.static._RNvC1a1S = global i32 0"#;
    let body = "
        %object = load ptr, ptr %arguments
        store ptr @text, ptr %object
        %at = getelementptr inbounds i8, ptr @table, i64 %index
        %byte = load i8, ptr %at
        store i8 %byte, ptr @falx.static._RNvC1a1S
        ret void";
    let (
        Mirrored {
            constants, imports, ..
        },
        _,
    ) = translated(globals, body, []);
    let has = |text: &[u8]| constants.bytes.windows(4).any(|it| it == text);
    assert!(has(b"kept") && !has(b"read"));
    let imports = Vec::from_iter(imports.iter().map(|it| (&*it.symbol, &it.kind)));
    assert_eq!(imports, [("_RNvC1a1S", &ImportKind::Static(4))]);
}

#[test]
fn what_a_reader_leads_to_is_read_only_unless_the_kernel_can_lock() {
    let globals = format!("declare ptr @\"{}\"(i64)", mirror::FROZEN);
    let body = |last| {
        format!(
            "%root = call ptr @\"{}\"(i64 %a)
            %inner = load ptr, ptr %root
            %value = load i64, ptr %inner
            {last}
            ret void",
            mirror::FROZEN
        )
    };
    let lookups = |last| translated(&globals, &body(last), [mirror::HOST_OFFSET, mirror::OFFSET]).1;
    assert_eq!(lookups("store i64 %value, ptr %data"), [2, 1]);
    assert_eq!(
        lookups("atomicrmw xchg ptr %data, i64 %value acquire"),
        [0, 3]
    );
}

#[test]
fn a_cache_gets_its_first_function_at_the_launch() {
    let globals = "
        @falx.function.detect = external global i8
        @cache = internal global ptr @falx.function.detect";
    let body = "
        %function = load atomic ptr, ptr @cache monotonic, align 8
        store ptr %function, ptr %data
        store atomic ptr %data, ptr @cache monotonic, align 8
        ret void";
    let (mirrored, calls) = translated(globals, body, [mirror::CONSTANT]);
    assert_eq!((&*mirrored.imports[0].symbol, calls), ("detect", [1]));
}
