//! `#[derive(DeviceCopy)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Field, Result, Token, parse_quote};

pub fn expand(mut input: DeriveInput) -> Result<TokenStream> {
    let fields: Vec<&Field> = match &input.data {
        Data::Struct(data) => data.fields.iter().collect(),
        Data::Enum(data) => data.variants.iter().flat_map(|v| &v.fields).collect(),
        Data::Union(data) => data.fields.named.iter().collect(),
    };
    let mut bounds: Vec<TokenStream> = Vec::new();
    for field in fields {
        if !is_promised(field)? {
            let ty = &field.ty;
            bounds.push(quote_spanned!(ty.span()=> #ty: ::falx::DeviceCopy));
        }
    }

    // Bounds on the fields, not on the parameters, so that `PhantomData<T>` asks nothing of `T`.
    let predicates = &mut input.generics.make_where_clause().predicates;
    predicates.push(parse_quote! {
        Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static
    });
    for bound in bounds {
        predicates.push(syn::parse2(bound)?);
    }
    let name = &input.ident;
    let (parameters, arguments, clause) = input.generics.split_for_impl();
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters ::falx::DeviceCopy for #name #arguments #clause {
            const IS_POD: bool = {
                #[allow(unused_imports)]
                use ::falx::__private::NotPod as _;
                ::falx::__private::PodProbe::<Self>::IS_POD
            };
        }
    })
}

/// Whether the field is marked `#[device_copy(unsafe)]`.
fn is_promised(field: &Field) -> Result<bool> {
    let mut marks = field.attrs.iter();
    let Some(mark) = marks.find(|mark| mark.path().is_ident("device_copy")) else {
        return Ok(false);
    };
    mark.parse_args::<Token![unsafe]>().map_err(|_| {
        let help = "write `#[device_copy(unsafe)]` to promise that this field holds no address";
        Error::new_spanned(mark, help)
    })?;
    Ok(true)
}
