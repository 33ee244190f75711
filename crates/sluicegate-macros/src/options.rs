//! The options inside an attribute, each as the builder call that it stands for.

use proc_macro2::TokenStream;
use quote::quote_spanned;
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, Ident, LitStr, Result, Token};

#[derive(Default)]
pub(crate) struct Options {
    /// A resource's URI, which comes first.
    pub(crate) uri: Option<LitStr>,
    pub(crate) calls: Vec<TokenStream>,
}

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let uri: Option<LitStr> = input.peek(LitStr).then(|| input.parse()).transpose()?;
        if uri.is_some() && !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
        let calls = Punctuated::<TokenStream, Token![,]>::parse_terminated_with(input, call)?;
        Ok(Self { uri, calls: calls.into_iter().collect() })
    }
}

fn call(input: ParseStream<'_>) -> Result<TokenStream> {
    let method = Ident::parse_any(input)?;
    let arguments = if input.parse::<Option<Token![=]>>()?.is_some() {
        let value: Expr = input.parse()?;
        quote_spanned!(value.span()=> #value)
    } else if input.peek(syn::token::Paren) {
        let inside;
        syn::parenthesized!(inside in input);
        let arguments = Punctuated::<Expr, Token![,]>::parse_terminated(&inside)?;
        // Otherwise the compiler would advise deleting all roles but the first.
        let is_list = method == "any_role" && arguments.len() > 1;
        if is_list {
            quote_spanned!(method.span()=> [#arguments])
        } else {
            quote_spanned!(method.span()=> #arguments)
        }
    } else {
        TokenStream::new()
    };
    Ok(quote_spanned!(method.span()=> .#method(#arguments)))
}
