use insta::assert_snapshot;

use crate::llvm::testing::{after, item, with_module};
use crate::passes::{direct_only, dispatch, obstacles, tables};

const POINTERS: &str = "
    define i32 @one() { ret i32 1 }
    define i32 @two() { ret i32 2 }
    define i32 @f(i1 %test) {
      %chosen = select i1 %test, ptr @one, ptr @two
      %result = call i32 %chosen()
      ret i32 %result
    }";

#[test]
fn a_function_pointer_becomes_a_number() {
    assert_snapshot!(after(POINTERS, |module| {
        assert!(dispatch::on_addresses(module, false, None).unwrap());
        assert!(!dispatch::on_addresses(module, false, None).unwrap());
    }));
}

#[test]
fn a_call_on_an_object_switches_on_its_class() {
    let text = r#"
        @first = constant [1 x ptr] [ptr @one]
        @second = constant [1 x ptr] [ptr @two]
        @classes = constant {i64, ptr, i64, ptr} {i64 10, ptr @first, i64 20, ptr @second}
        declare ptr @"falx_device::classes::vtable"(ptr, i64, ptr, i64)
        define void @one(ptr %object) { ret void }
        define void @two(ptr %object) { ret void }
        define void @f(i64 %class, ptr %object) {
          %vtable = call ptr @"falx_device::classes::vtable"(ptr @classes, i64 %class, ptr %object, i64 8)
          %method = load ptr, ptr %vtable
          call void %method(ptr %object)
          ret void
        }"#;
    assert_snapshot!(after(text, |module| {
        assert!(dispatch::on_classes(module, false).unwrap());
        dispatch::end_preloads(module);
    }));
}

#[test]
fn a_table_stays_a_function_until_it_is_inlined() {
    with_module(POINTERS, |module| {
        dispatch::on_addresses(module, true, None).unwrap();
        module.run("default<O1>", None).unwrap();
        assert_eq!(tables::all(module).len(), 1);
        tables::inline(module);
        module.run("default<O1>", None).unwrap();
        assert_eq!(
            module
                .functions()
                .iter()
                .filter(|it| it.name().contains("table"))
                .count(),
            0
        );
    });
}

#[test]
fn only_an_indirect_call_that_is_reached_breaks_the_promise() {
    let breach = |body: &str| {
        let frame = with_module(&(item(body) + POINTERS), direct_only::breach);
        frame.map(|it| it.function)
    };
    assert_eq!(breach("call i32 @one()\nret void"), None);
    assert_eq!(breach("call i32 @f(i1 true)\nret void").unwrap(), "f");
}

#[test]
fn obstacles_fail_with_their_place_among_those_that_remain() {
    let text = "
        declare void @falx.obstacle.12()
        declare void @falx.obstacle.5()
        declare void @falx.obstacle.3()
        define void @f() {
          call void @falx.obstacle.12()
          call void @falx.obstacle.3()
          ret void
        }";
    assert_snapshot!(after(text, |it| assert_eq!(obstacles::define(it), [3, 12])));
}
