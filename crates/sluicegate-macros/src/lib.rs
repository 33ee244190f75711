//! The attribute macros of Sluicegate. Use them through the `sluicegate` crate.
//!
//! Each replaces a function with one of the same name that returns the item, built by public
//! calls only. Doc comments become descriptions, and every option is a builder method: `flag` is
//! `.flag()`, `name = value` is `.name(value)`, and `name(a, b)` is `.name(a, b)`.

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{
    Attribute, Error, Expr, FnArg, Ident, ItemFn, Lit, LitStr, Meta, Pat, Result, Token, Type,
};

/// Makes a tool of a function, for `Server::tool`.
///
/// Options are the methods of `Tool`, as in `#[tool(read_only, title = "Mail", scope = "mail")]`.
/// A parameter's doc comment describes it, and `#[arg(min = 1, default = 10)]` calls those methods
/// of `Arg`.
#[proc_macro_attribute]
pub fn tool(options: TokenStream, function: TokenStream) -> TokenStream {
    expand(quote!(Tool), false, options, function)
}

/// Makes a prompt of a function, for `Server::prompt`. Options are the methods of `Prompt`, as in
/// `#[prompt(complete("language", languages))]`.
#[proc_macro_attribute]
pub fn prompt(options: TokenStream, function: TokenStream) -> TokenStream {
    expand(quote!(Prompt), false, options, function)
}

/// Makes a resource of a function, for `Server::resource`. The URI or template comes first, and
/// then the methods of `Resource`, as in `#[resource("notes://{id}", mime_type = "text/plain")]`.
#[proc_macro_attribute]
pub fn resource(options: TokenStream, function: TokenStream) -> TokenStream {
    expand(quote!(Resource), true, options, function)
}

fn expand(kind: Tokens, has_uri: bool, options: TokenStream, function: TokenStream) -> TokenStream {
    let expanded = syn::parse(function)
        .and_then(|function| build(kind, has_uri, syn::parse(options)?, function));
    expanded.unwrap_or_else(Error::into_compile_error).into()
}

fn build(kind: Tokens, has_uri: bool, options: Options, mut function: ItemFn) -> Result<Tokens> {
    let ident = function.sig.ident.clone();
    let name = ident.unraw().to_string();
    if !function.sig.generics.params.is_empty() {
        return Err(Error::new_spanned(
            &function.sig.generics,
            "a handler cannot be generic, since its schema is made from its types",
        ));
    }
    let constructor = match (options.uri, has_uri) {
        (Some(uri), true) => {
            quote_spanned!(ident.span()=> ::sluicegate::#kind::new(#uri, #ident).name(#name))
        }
        (None, false) => quote_spanned!(ident.span()=> ::sluicegate::#kind::new(#name, #ident)),
        (None, true) => {
            return Err(Error::new(
                ident.span(),
                "a resource needs a URI, as in #[resource(\"notes://{id}\")]",
            ));
        }
        (Some(uri), false) => {
            return Err(Error::new(uri.span(), "to rename it, write name = \"..\""));
        }
    };
    let args = function.sig.inputs.iter_mut().map(arg).collect::<Result<Vec<_>>>()?;
    let args = (!args.is_empty()).then(|| quote!(.args([#(#args),*])));
    let docs = take(&mut function.attrs, "doc");
    let (description, calls) = (description(&docs), options.calls);
    let visibility = std::mem::replace(&mut function.vis, syn::Visibility::Inherited);
    Ok(quote! {
        #(#docs)*
        #visibility fn #ident() -> ::sluicegate::#kind {
            #function
            #constructor #description #args #(#calls)*
        }
    })
}

fn arg(parameter: &mut FnArg) -> Result<Tokens> {
    let FnArg::Typed(parameter) = parameter else {
        return Err(Error::new_spanned(
            parameter,
            "a handler cannot take `self`; share it with Server::state, and take State<T>",
        ));
    };
    if let Type::Reference(reference) = &*parameter.ty {
        return Err(Error::new_spanned(
            reference,
            "a handler's parameter must be owned, such as `String` for `&str`",
        ));
    }
    // Any other pattern takes an extractor apart, and an extractor's name is never used.
    let name = match &*parameter.pat {
        Pat::Ident(binding) => binding.ident.unraw().to_string().trim_start_matches('_').to_owned(),
        _ => String::new(),
    };
    let description = description(&take(&mut parameter.attrs, "doc"));
    let mut calls = Vec::new();
    for attribute in take(&mut parameter.attrs, "arg") {
        calls.extend(attribute.parse_args::<Options>()?.calls);
    }
    // Naming the type puts the compiler's complaint on this parameter.
    let kind = &parameter.ty;
    let arg = quote_spanned!(kind.span()=> ::sluicegate::Arg::of::<#kind, _>(#name));
    Ok(quote!(#arg #description #(#calls)*))
}

fn take(attributes: &mut Vec<Attribute>, name: &str) -> Vec<Attribute> {
    attributes.extract_if(.., |attribute| attribute.path().is_ident(name)).collect()
}

fn description(docs: &[Attribute]) -> Option<Tokens> {
    let lines = docs.iter().filter_map(|doc| match &doc.meta {
        Meta::NameValue(pair)
            if let Expr::Lit(value) = &pair.value
                && let Lit::Str(line) = &value.lit =>
        {
            Some(line.value())
        }
        _ => None,
    });
    let lines: Vec<_> =
        lines.map(|line| line.strip_prefix(' ').unwrap_or(&line).trim_end().to_owned()).collect();
    let text = lines.join("\n");
    let text = text.trim();
    (!text.is_empty()).then(|| quote!(.description(#text)))
}

struct Options {
    uri: Option<LitStr>,
    calls: Vec<Tokens>,
}

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let uri: Option<LitStr> = input.peek(LitStr).then(|| input.parse()).transpose()?;
        if uri.is_some() && !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
        let calls = Punctuated::<Tokens, Token![,]>::parse_terminated_with(input, call)?;
        Ok(Self { uri, calls: calls.into_iter().collect() })
    }
}

fn call(input: ParseStream<'_>) -> Result<Tokens> {
    let method = Ident::parse_any(input)?;
    let arguments = if input.parse::<Option<Token![=]>>()?.is_some() {
        let value: Expr = input.parse()?;
        quote_spanned!(value.span()=> #value)
    } else if input.peek(syn::token::Paren) {
        let inside;
        syn::parenthesized!(inside in input);
        inside.parse()?
    } else {
        Tokens::new()
    };
    Ok(quote_spanned!(method.span()=> .#method(#arguments)))
}
