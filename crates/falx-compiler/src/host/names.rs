//! The names in debug information, spelled as in Rust whatever the host.
//!
//! For Windows' debuggers rustc spells types as C++ templates, such as `ref$<slice2$<u8> >` for `&[u8]`.
//! It describes an enum as a union with a member for each variant, under its whole path and in no module.
//! It gives the primitive types C's names, and Rust's only as aliases.

use crate::llvm::{Context, Metadata, Value};

const ENUM: &str = "enum2$<";

/// The name of a type, without its module.
pub fn of_type(ty: Metadata<'_>) -> String {
    let name = ty.type_name();
    let is_enum = name.starts_with(ENUM);
    let mut name = respell(name);
    if is_enum {
        let path = name.split('<').next().unwrap_or_default();
        name.drain(..path.rfind("::").map_or(0, |at| at + 2));
    }
    name
}

/// The type that `node` is an alias of, or else itself. An alias has no size.
pub fn through_alias<'c>(context: &'c Context, node: Metadata<'c>) -> Metadata<'c> {
    const TYPEDEF: u16 = 0x16;
    match node.type_tag() {
        Some(TYPEDEF) => base(context, node).unwrap_or(node),
        _ => node,
    }
}

/// The name of a variable, which for a vtable is `<Type as Trait>::{vtable}`.
pub fn of_variable<'c>(context: &'c Context, variable: Value<'c>) -> Option<String> {
    context.debug_name(variable).map(respell)
}

/// The crate that defines a type, if it has one.
pub fn crate_of<'c>(context: &'c Context, ty: Metadata<'c>) -> Option<String> {
    let scopes = std::iter::successors(Some(ty), |&it| *context.parts(it).get(1)?);
    let outermost = scopes.last()?;
    let name = context.name_of(outermost);
    match name.strip_prefix(ENUM) {
        Some(path) => path.split_once("::").map(|it| it.0.into()),
        None => (outermost != ty).then_some(name),
    }
}

/// Whether this is a union whose members are the variants of an enum, and then its tag.
pub fn is_union_of_variants(ty: Metadata<'_>) -> bool {
    ty.type_name().starts_with(ENUM)
}

/// The name of the variant that a member of such a union holds.
pub fn variant<'c>(context: &'c Context, member: Metadata<'c>) -> Option<String> {
    let wrapper = base(context, member).filter(|it| it.type_tag().is_some())?;
    let members = context
        .parts(wrapper)
        .into_iter()
        .flatten()
        .find(|it| it.is_tuple())?;
    let value = context.parts(members).first().copied()??;
    Some(base(context, value)?.type_name())
}

/// The type that an alias or a member has. It is the first node after the file, the scope and the name.
fn base<'c>(context: &'c Context, node: Metadata<'c>) -> Option<Metadata<'c>> {
    let mut parts = context.parts(node).into_iter().skip(3).flatten();
    parts.find(|it| it.is_node())
}

fn respell(name: String) -> String {
    match name.contains('$') || name.contains("(*)") {
        true => Reader(&name).ty(),
        false => name,
    }
}

/// What is left of a name.
struct Reader<'a>(&'a str);

impl Reader<'_> {
    fn skip(&mut self, start: &str) -> bool {
        let rest = self.0.trim_start().strip_prefix(start);
        rest.inspect(|rest| self.0 = rest).is_some()
    }

    fn ty(&mut self) -> String {
        let mut ty = self.path();
        // What was read is then the result of a function.
        while self.skip("(*)(") {
            let parameters = self.list(")").join(", ");
            ty = match &*ty {
                "void" => format!("fn({parameters})"),
                _ => format!("fn({parameters}) -> {ty}"),
            };
        }
        ty
    }

    fn list(&mut self, end: &str) -> Vec<String> {
        let mut items = Vec::new();
        while !self.skip(end) && !self.0.is_empty() {
            let before = self.0.len();
            items.push(self.ty());
            self.skip(",");
            if self.0.len() == before {
                break;
            }
        }
        items
    }

    fn path(&mut self) -> String {
        let mut segments = vec![self.segment()];
        while self.skip("::") {
            segments.push(self.segment());
        }
        segments.join("::")
    }

    fn segment(&mut self) -> String {
        let rest = self.0.trim_start();
        let len = rest.find(['<', '>', '(', ')', ',', ' ', ':']);
        let (name, rest) = rest.split_at(len.unwrap_or(rest.len()));
        self.0 = rest;
        let arguments = if self.skip("<") {
            self.list(">")
        } else {
            Vec::new()
        };
        let name = match (name, &arguments[..]) {
            ("str$", []) => return "str".into(),
            ("never$", []) => return "!".into(),
            ("vtable$", []) => return "{vtable}".into(),
            ("ref$", [to]) => return format!("&{to}"),
            ("ref_mut$", [to]) => return format!("&mut {to}"),
            ("ptr_const$", [to]) => return format!("*const {to}"),
            ("ptr_mut$", [to]) => return format!("*mut {to}"),
            ("slice2$", [element]) => return format!("[{element}]"),
            ("array$", [element, len]) => return format!("[{element}; {len}]"),
            ("tuple$", fields) => return format!("({})", fields.join(", ")),
            ("enum2$", [path]) => return path.clone(),
            ("assoc$", [name, ty]) => return format!("{name}={ty}"),
            ("impl$", [ty, of]) => return format!("<{ty} as {of}>"),
            ("dyn$", [only]) => return format!("dyn {only}"),
            ("dyn$", bounds) => return format!("(dyn {})", bounds.join(" + ")),
            _ => match name.split_once('$') {
                Some((kind, number)) => format!("{{{kind}#{number}}}"),
                None => name.into(),
            },
        };
        match arguments.is_empty() {
            true => name,
            false => format!("{name}<{}>", arguments.join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::llvm::testing::with_module;

    /// A variable whose type is an alias of a primitive, and one whose type is the member for a variant.
    const TYPES: &str = r#"
        @number = global i32 0, !dbg !10
        @variant = global i32 0, !dbg !20
        !llvm.module.flags = !{!0}
        !llvm.dbg.cu = !{!1}
        !0 = !{i32 2, !"Debug Info Version", i32 3}
        !1 = distinct !DICompileUnit(language: DW_LANG_Rust, file: !2, emissionKind: FullDebug, globals: !{!10, !20})
        !2 = !DIFile(filename: "a.rs", directory: "")
        !10 = !DIGlobalVariableExpression(var: !11, expr: !DIExpression())
        !11 = distinct !DIGlobalVariable(name: "number", type: !12)
        !12 = !DIDerivedType(tag: DW_TAG_typedef, name: "u32", file: !2, baseType: !13)
        !13 = !DIBasicType(name: "unsigned __int32", size: 32, encoding: DW_ATE_unsigned)
        !20 = !DIGlobalVariableExpression(var: !21, expr: !DIExpression())
        !21 = distinct !DIGlobalVariable(name: "variant", type: !22)
        !22 = !DIDerivedType(tag: DW_TAG_member, name: "variant1", baseType: !23, size: 32)
        !23 = !DICompositeType(tag: DW_TAG_structure_type, name: "Variant1", size: 32, elements: !{!24})
        !24 = !DIDerivedType(tag: DW_TAG_member, name: "value", baseType: !25, size: 32)
        !25 = !DICompositeType(tag: DW_TAG_structure_type, name: "Some", size: 32, elements: !{})"#;

    #[test]
    fn aliases_and_variants_lead_to_their_types() {
        with_module(TYPES, |module| {
            let context = module.context;
            let ty = |name| context.debug_type(module.variable(name).unwrap()).unwrap();
            assert_eq!(through_alias(context, ty("number")).type_bits(), 32);
            assert_eq!(variant(context, ty("variant")).as_deref(), Some("Some"));
        });
    }

    #[test]
    fn names_for_windows_are_spelled_as_the_others() {
        for (windows, others) in [
            ("ref_mut$<slice2$<ref$<str$> > >", "&mut [&str]"),
            ("ptr_mut$<array$<tuple$<>,3> >", "*mut [(); 3]"),
            (
                "PhantomData<enum2$<core::option::Option<u8> > (*)(void (*)(),f32)>",
                "PhantomData<fn(fn(), f32) -> core::option::Option<u8>>",
            ),
            (
                "dyn$<core::ops::function::Fn<tuple$<u8,a::B>,assoc$<Output,never$> >,core::marker::Sync>",
                "(dyn core::ops::function::Fn<(u8, a::B), Output=!> + core::marker::Sync)",
            ),
            (
                "impl$<a::impl$1::f::closure_env$0<u8>, a::Shape>::vtable$",
                "<a::{impl#1}::f::{closure_env#0}<u8> as a::Shape>::{vtable}",
            ),
            ("Vec<u8, a::B>", "Vec<u8, a::B>"),
        ] {
            assert_eq!(respell(windows.into()), others);
        }
    }
}
