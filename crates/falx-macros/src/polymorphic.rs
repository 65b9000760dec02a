//! `#[polymorphic]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Error, GenericParam, Item, Result, TraitItem, parse_quote};

/// The impls that follow the trait.
pub fn expand(item: Item) -> Result<TokenStream> {
    let Item::Trait(item) = item else {
        let help = "put `#[polymorphic]` on the trait; its implementations need only `DeviceCopy`";
        return Err(Error::new_spanned(item, help));
    };

    let mut generics = item.generics.clone();
    let mut arguments: Vec<TokenStream> = Vec::new();
    for parameter in &generics.params {
        arguments.push(match parameter {
            GenericParam::Lifetime(syn::LifetimeParam { lifetime, .. }) => quote!(#lifetime),
            GenericParam::Type(syn::TypeParam { ident, .. })
            | GenericParam::Const(syn::ConstParam { ident, .. }) => quote!(#ident),
        });
    }
    // A trait object names every associated type, except those that `where Self: Sized` exempts.
    for member in &item.items {
        if let TraitItem::Type(member) = member
            && member.generics.where_clause.is_none()
        {
            let (name, bounds) = (&member.ident, &member.bounds);
            let parameter = format_ident!("Falx{name}");
            generics.params.push(parse_quote!(#parameter: #bounds));
            arguments.push(quote!(#name = #parameter));
        }
    }
    let name = &item.ident;
    let bound = quote!(#name<#(#arguments),*>);
    generics
        .params
        .push(parse_quote!(FalxClass: #bound + ::falx::DeviceCopy));

    let (parameters, _, clause) = generics.split_for_impl();
    let (send, sync) = (
        quote!(+ ::core::marker::Send),
        quote!(+ ::core::marker::Sync),
    );
    let markers = [quote!(), quote!(#send), quote!(#sync), quote!(#send #sync)];
    Ok(quote! {#(
        unsafe impl #parameters ::falx::Polymorphic<FalxClass> for dyn #bound #markers #clause {
            const NULL: *const Self = ::core::ptr::null::<FalxClass>();
        }
    )*})
}
