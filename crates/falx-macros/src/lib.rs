//! The macros of the `falx` crate, which re-exports and documents them.

mod device_copy;
mod polymorphic;

use proc_macro::TokenStream;
use syn::parse::Nothing;
use syn::{Error, parse_macro_input};

/// Implements `DeviceCopy` for a struct, enum or union whose fields all have it.
///
/// Mark a field of a foreign type `#[device_copy(unsafe)]` to promise that it holds no address.
#[proc_macro_derive(DeviceCopy, attributes(device_copy))]
pub fn derive_device_copy(input: TokenStream) -> TokenStream {
    device_copy::expand(parse_macro_input!(input))
        .unwrap_or_else(Error::into_compile_error)
        .into()
}

/// Lets `Object<dyn Trait>` hold any `DeviceCopy` type that implements the trait.
#[proc_macro_attribute]
pub fn polymorphic(arguments: TokenStream, input: TokenStream) -> TokenStream {
    let mut output = input.clone();
    let extra = syn::parse::<Nothing>(arguments)
        .map_err(|error| Error::new(error.span(), "write `#[polymorphic]` with no arguments"))
        .and_then(|_| polymorphic::expand(syn::parse(input)?))
        .unwrap_or_else(Error::into_compile_error);
    output.extend(TokenStream::from(extra));
    output
}
