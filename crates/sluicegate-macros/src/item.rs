//! Builds the expression for one tool, prompt or resource from a function's signature.

use crate::options::Options;
use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, FnArg, Ident, Lit, Meta, Pat, PatType, Result, Signature, Type};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ItemKind {
    Tool,
    Prompt,
    Resource,
}

impl ItemKind {
    /// The name of its attribute, and of the method that adds it to a group.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Prompt => "prompt",
            Self::Resource => "resource",
        }
    }

    pub(crate) fn path(self) -> TokenStream {
        match self {
            Self::Tool => quote!(::sluicegate::Tool),
            Self::Prompt => quote!(::sluicegate::Prompt),
            Self::Resource => quote!(::sluicegate::Resource),
        }
    }
}

/// The item that `handler` serves. The parameters' own attributes are taken out of `signature`.
pub(crate) fn build(
    kind: ItemKind,
    options: Options,
    signature: &mut Signature,
    docs: &[Attribute],
    handler: TokenStream,
) -> Result<TokenStream> {
    let (span, name, item_type) =
        (signature.ident.span(), signature.ident.unraw().to_string(), kind.path());
    if !signature.generics.params.is_empty() {
        let why = "a handler cannot be generic, since its schema is made from its types";
        return Err(Error::new_spanned(&signature.generics, why));
    }
    let constructor = match (options.uri, kind == ItemKind::Resource) {
        (Some(uri), true) => quote_spanned!(span=> #item_type::new(#uri, #handler).name(#name)),
        (None, false) => quote_spanned!(span=> #item_type::new(#name, #handler)),
        (None, true) => {
            return Err(Error::new(
                span,
                "a resource needs a URI, as in #[resource(\"notes://{id}\")]",
            ));
        }
        (Some(uri), false) => {
            return Err(Error::new(uri.span(), "to rename it, write name = \"..\""));
        }
    };
    let mut args = Vec::new();
    for parameter in &mut signature.inputs {
        if let FnArg::Typed(parameter) = parameter {
            args.push(arg(parameter)?);
        }
    }
    let args = (!args.is_empty()).then(|| quote!(.args([#(#args),*])));
    let (checks, description, calls) = (checks(kind, signature), description(docs), options.calls);
    Ok(quote!({
        #checks
        #constructor #description #args #(#calls)*
    }))
}

/// A fresh name and the type of each parameter but `self`.
pub(crate) fn parameters(signature: &Signature) -> (Vec<Ident>, Vec<&Type>) {
    let types = signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(parameter) => Some(&*parameter.ty),
        FnArg::Receiver(_) => None,
    });
    types.enumerate().map(|(position, kind)| (format_ident!("parameter_{position}"), kind)).unzip()
}

/// Code that never runs. It has the compiler say what is wrong with a result, or point at the value
/// that keeps a future from being `Send`, where it could otherwise say only that this is no handler.
fn checks(kind: ItemKind, signature: &Signature) -> TokenStream {
    let (name, item_type, (names, types)) = (&signature.ident, kind.path(), parameters(signature));
    let (receiver, call) = match signature.receiver() {
        Some(_) => (
            Some(quote!(this: &Self,)),
            quote_spanned!(name.span()=> Self::#name(this, #(#names),*)),
        ),
        None => (None, quote_spanned!(name.span()=> #name(#(#names),*))),
    };
    let check_output =
        |output| quote_spanned!(signature.output.span()=> #item_type::check_output(#output));
    let body = if signature.asyncness.is_some() {
        let check_output = check_output(quote_spanned!(signature.output.span()=> future.await));
        let future = quote_spanned!(name.span()=> must_be_send(#call));
        quote_spanned! {signature.output.span()=>
            fn must_be_send<F: Send>(future: F) -> F { future }
            let future = #future;
            #check_output
        }
    } else if matches!(&signature.output, syn::ReturnType::Type(_, returned) if matches!(**returned, Type::ImplTrait(_)))
    {
        // It returns a future by hand.
        return TokenStream::new();
    } else {
        check_output(quote_spanned!(signature.output.span()=> #call))
    };
    quote!(let _ = async |#receiver #(#names: #types),*| { #body };)
}

fn arg(parameter: &mut PatType) -> Result<TokenStream> {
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
    let description = description(&take_attributes(&mut parameter.attrs, "doc"));
    let mut calls = Vec::new();
    for attribute in take_attributes(&mut parameter.attrs, "arg") {
        calls.extend(attribute.parse_args::<Options>()?.calls);
    }
    // Naming the type puts the compiler's complaint on this parameter.
    let kind = &parameter.ty;
    let arg = quote_spanned!(kind.span()=> ::sluicegate::Arg::of::<#kind, _>(#name));
    Ok(quote!(#arg #description #(#calls)*))
}

/// Removes and returns the attributes whose path ends in `name`.
pub(crate) fn take_attributes(attributes: &mut Vec<Attribute>, name: &str) -> Vec<Attribute> {
    let is_named = |attribute: &mut Attribute| {
        attribute.path().segments.last().is_some_and(|last| last.ident == name)
    };
    attributes.extract_if(.., is_named).collect()
}

fn description(attributes: &[Attribute]) -> Option<TokenStream> {
    let mut lines = Vec::new();
    for attribute in attributes {
        if let Meta::NameValue(pair) = &attribute.meta
            && pair.path.is_ident("doc")
            && let Expr::Lit(value) = &pair.value
            && let Lit::Str(line) = &value.lit
        {
            let line = line.value();
            lines.push(line.strip_prefix(' ').unwrap_or(&line).trim_end().to_owned());
        }
    }
    let text = lines.join("\n");
    let text = text.trim();
    (!text.is_empty()).then(|| quote!(.description(#text)))
}
