//! Makes a group of the marked methods of an `impl` block.

use crate::item::{self, ItemKind};
use crate::options::Options;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Error, ImplItem, ImplItemFn, ItemImpl, Meta, Result};

pub(crate) fn expand(mut block: ItemImpl) -> Result<TokenStream> {
    let mut additions = Vec::new();
    for member in &mut block.items {
        let ImplItem::Fn(method) = member else { continue };
        for kind in [ItemKind::Tool, ItemKind::Prompt, ItemKind::Resource] {
            for attribute in item::take_attributes(&mut method.attrs, kind.name()) {
                let options = match &attribute.meta {
                    Meta::Path(_) => Options::default(),
                    _ => attribute.parse_args()?,
                };
                additions.push(addition(kind, options, method)?);
            }
        }
    }
    let (generics, _, bounds) = block.generics.split_for_impl();
    let self_type = &block.self_ty;
    Ok(quote! {
        #block

        impl #generics #self_type #bounds {
            /// The tools, prompts and resources that this value serves.
            #[allow(dead_code, reason = "a program needs only one of the two")]
            pub fn into_group(self) -> ::sluicegate::Group {
                ::std::sync::Arc::new(self).group()
            }

            /// Like `into_group`, for a value that other code shares.
            pub fn group(self: ::std::sync::Arc<Self>) -> ::sluicegate::Group {
                ::sluicegate::Group::new() #(#additions)*
            }
        }
    })
}

/// The call that adds one method to the group.
fn addition(kind: ItemKind, options: Options, method: &mut ImplItemFn) -> Result<TokenStream> {
    let signature = &method.sig;
    let takes_shared_self =
        signature.receiver().is_some_and(|receiver| quote!(#receiver).to_string() == "& self");
    if !takes_shared_self {
        return Err(Error::new_spanned(
            &signature.ident,
            "calls run at the same time, so the method must take `&self`",
        ));
    }
    let (name, (names, types)) = (&signature.ident, item::parameters(signature));
    let wait = signature.asyncness.map(|_| quote!(.await));
    let handler = quote!({
        let this = self.clone();
        move |#(#names: #types),*| async move { Self::#name(&this, #(#names),*) #wait }
    });
    let item = item::build(kind, options, &mut method.sig, &method.attrs, handler)?;
    let add = format_ident!("{}", kind.name());
    Ok(quote!(.#add(#item)))
}
