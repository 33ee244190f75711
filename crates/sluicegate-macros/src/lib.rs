//! The attribute macros of Sluicegate. Use them through the `sluicegate` crate.
//!
//! They expand to public builder calls only. Doc comments become descriptions, and every option is
//! a builder method: `flag` is `.flag()`, `name = value` is `.name(value)`, and `name(a, b)` is
//! `.name(a, b)`.

mod item;
mod methods;
mod options;

use item::ItemKind;
use proc_macro::TokenStream;
use quote::quote;
use syn::{Error, ItemFn, Visibility};

/// Makes a tool of a function, for `Server::tool`. The function then returns the tool.
///
/// Options are the methods of `Tool`, as in `#[tool(read_only, title = "Mail", scope = "mail")]`.
/// A parameter's doc comment describes it, and `#[arg(min = 1, default = 10)]` calls those methods
/// of `Arg`.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, function: TokenStream) -> TokenStream {
    expand_function(ItemKind::Tool, options, function)
}

/// Makes a prompt of a function, for `Server::prompt`. Options are the methods of `Prompt`, as in
/// `#[prompt(complete("language", languages))]`.
#[proc_macro_attribute]
pub fn prompt(options: TokenStream, function: TokenStream) -> TokenStream {
    expand_function(ItemKind::Prompt, options, function)
}

/// Makes a resource of a function, for `Server::resource`. The URI or template comes first, and
/// then the methods of `Resource`, as in `#[resource("notes://{id}", mime_type = "text/plain")]`.
#[proc_macro_attribute]
pub fn resource(options: TokenStream, function: TokenStream) -> TokenStream {
    expand_function(ItemKind::Resource, options, function)
}

/// Serves the `&self` methods of an `impl` block that are marked `#[tool]`, `#[prompt]` or `#[resource]`.
///
/// The methods stay as they are, so a unit test can call them. The type gains `into_group(self)` and
/// `group(self: Arc<Self>)`, which give a `Group` for `Server::merge`.
#[proc_macro_attribute]
pub fn tools(_options: TokenStream, block: TokenStream) -> TokenStream {
    syn::parse(block).and_then(methods::expand).unwrap_or_else(Error::into_compile_error).into()
}

fn expand_function(kind: ItemKind, options: TokenStream, function: TokenStream) -> TokenStream {
    let expand = || {
        let mut function: ItemFn = syn::parse(function)?;
        if let Some(receiver) = function.sig.receiver() {
            return Err(Error::new_spanned(
                receiver,
                "to make tools of methods, put #[tools] on their impl block",
            ));
        }
        let (name, docs) =
            (function.sig.ident.clone(), item::take_attributes(&mut function.attrs, "doc"));
        let item =
            item::build(kind, syn::parse(options)?, &mut function.sig, &docs, quote!(#name))?;
        let visibility = std::mem::replace(&mut function.vis, Visibility::Inherited);
        let item_type = kind.path();
        Ok(quote! {
            #(#docs)*
            #visibility fn #name() -> #item_type {
                #function
                #item
            }
        })
    };
    expand().unwrap_or_else(Error::into_compile_error).into()
}
