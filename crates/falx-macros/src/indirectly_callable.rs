//! `#[indirectly_callable]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Error, ImplItemFn, Result, Type, parse_quote};

/// The method, with a mark at the start of its body.
pub fn expand(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let set = match arguments.is_empty() {
        true => quote!(::falx::options::DefaultSet),
        false => syn::parse2::<Type>(arguments.clone())
            .map_err(|_| {
                let help = "a method joins one set: write `#[indirectly_callable(SomeType)]`, or \
                            `#[indirectly_callable]` for the default set";
                Error::new_spanned(arguments, help)
            })?
            .into_token_stream(),
    };
    let mut method: ImplItemFn = syn::parse2(item.clone()).map_err(|_| {
        let help = "put `#[indirectly_callable]` on a method that has a body: it covers that one \
                    override, so mark each implementation that makes the promise";
        Error::new_spanned(item, help)
    })?;
    if method.sig.receiver().is_none() {
        let help = "only a method that takes `self` joins a set; remove the attribute, since \
                    functions and closures need no mark";
        return Err(Error::new_spanned(method.sig, help));
    }
    let is_ours = |path: &syn::Path| {
        path.segments
            .last()
            .is_some_and(|it| it.ident == "indirectly_callable")
    };
    if let Some(second) = method.attrs.iter().find(|other| is_ours(other.path())) {
        let help =
            "a method joins one set: keep one attribute, and let kernels declare several sets";
        return Err(Error::new_spanned(second, help));
    }
    (method.block.stmts).insert(0, parse_quote!(::falx::__private::member!(#set);));
    Ok(method.into_token_stream())
}
