//! JSON that has been read once, into a flat list of tokens.
//!
//! Routing, the schema check, middleware and the handler all read these same tokens, so no two of
//! them can see different requests, and long text is scanned only once.

use serde_json::{Number, Value};
use simd_json::prelude::ValueAsScalar;
use simd_json::{Buffers, INPUT_PADDING, Node as Token, StaticNode};
use std::cell::Cell;

/// A thread keeps its parser's buffers unless a message made them larger than this.
const KEPT_BYTES: usize = 1 << 20;

thread_local! {
    /// With the depth limit that they were made for.
    static BUFFERS: Cell<Option<(usize, Buffers)>> = const { Cell::new(None) };
}

/// The storage that [`Node`]s borrow from. It holds one value.
pub(crate) struct Tape<'a> {
    text: Vec<u8>,
    tokens: simd_json::Tape<'a>,
}

/// One value on a tape: its own token, and then those of everything inside it.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a>(&'a [Token<'a>]);

/// What a [`Node`] is.
pub(crate) enum View<'a> {
    Null,
    Bool(bool),
    Number(Number),
    String(&'a str),
    Array(Items<'a>),
    Object(Members<'a>),
}

impl<'a> Tape<'a> {
    pub(crate) fn new() -> Self {
        Self { text: Vec::new(), tokens: simd_json::Tape(Vec::new()) }
    }

    pub(crate) fn read(&'a mut self, json: &[u8], depth: usize) -> simd_json::Result<Node<'a>> {
        let kept = BUFFERS.take().filter(|(limit, _)| *limit == depth);
        let mut buffers = kept.map_or_else(|| Buffers::with_max_depth(0, depth), |kept| kept.1);
        // The parser unescapes strings in place, and reads past the end in whole blocks.
        self.text = [json, &[b' '; INPUT_PADDING]].concat();
        let read =
            simd_json::fill_tape_padded(&mut self.text, json.len(), &mut buffers, &mut self.tokens);
        BUFFERS.set((json.len() <= KEPT_BYTES).then_some((depth, buffers)));
        read.map(|()| Node(&self.tokens.0))
    }

    /// For a value that the server made itself.
    pub(crate) fn hold(&'a mut self, value: &'a Value) -> Node<'a> {
        append(&mut self.tokens.0, value);
        Node(&self.tokens.0)
    }
}

fn append<'a>(tokens: &mut Vec<Token<'a>>, value: &'a Value) {
    let at = tokens.len();
    tokens.push(Token::Static(StaticNode::Null));
    tokens[at] = match value {
        Value::Null => return,
        Value::Bool(flag) => Token::Static((*flag).into()),
        Value::Number(number) => {
            let whole = number.as_u64().map(StaticNode::from).or(number.as_i64().map(Into::into));
            Token::Static(whole.or(number.as_f64().map(Into::into)).unwrap_or_default())
        }
        Value::String(text) => Token::String(text),
        Value::Array(items) => {
            items.iter().for_each(|item| append(tokens, item));
            Token::Array { len: items.len(), count: tokens.len() - at - 1 }
        }
        Value::Object(members) => {
            for (name, member) in members {
                tokens.push(Token::String(name));
                append(tokens, member);
            }
            Token::Object { len: members.len(), count: tokens.len() - at - 1 }
        }
    };
}

impl<'a> Node<'a> {
    pub(crate) const NULL: Node<'static> = Node(&[Token::Static(StaticNode::Null)]);
    pub(crate) const EMPTY: Node<'static> = Node(&[Token::Object { len: 0, count: 0 }]);

    /// Lends `text` as a node.
    #[cfg(feature = "validation")]
    pub(crate) fn with_string<T>(text: &str, with: impl FnOnce(Node<'_>) -> T) -> T {
        with(Node(&[Token::String(text)]))
    }

    /// What tells it from every other node that is alive.
    #[cfg(feature = "validation")]
    pub(crate) fn address(self) -> usize {
        self.0.as_ptr().addr()
    }

    /// How many values and names it is made of.
    #[cfg(feature = "validation")]
    pub(crate) fn parts(self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(crate) fn view(self) -> View<'a> {
        let inside = |left| Items { tokens: &self.0[1..], left };
        match self.0[0] {
            Token::String(text) => View::String(text),
            Token::Array { len, .. } => View::Array(inside(len)),
            Token::Object { len, .. } => View::Object(Members(inside(2 * len))),
            Token::Static(StaticNode::Bool(flag)) => View::Bool(flag),
            Token::Static(scalar) => (scalar.as_u64().map(Number::from))
                .or_else(|| scalar.as_i64().map(Number::from))
                .or_else(|| Number::from_f64(scalar.cast_f64()?))
                .map_or(View::Null, View::Number),
        }
    }

    #[inline]
    pub(crate) fn as_str(self) -> Option<&'a str> {
        if let Token::String(text) = self.0[0] { Some(text) } else { None }
    }

    #[inline]
    pub(crate) fn is_null(self) -> bool {
        matches!(self.0[0], Token::Static(StaticNode::Null))
    }

    #[inline]
    pub(crate) fn is_object(self) -> bool {
        matches!(self.0[0], Token::Object { .. })
    }

    /// None, unless it is an object.
    #[inline]
    pub(crate) fn members(self) -> Members<'a> {
        let left = if let Token::Object { len, .. } = self.0[0] { 2 * len } else { 0 };
        Members(Items { tokens: &self.0[1..], left })
    }

    pub(crate) fn get(self, name: &str) -> Option<Self> {
        self.members().find_map(|(key, value)| (key == name).then_some(value))
    }

    /// A member, unless it is null.
    pub(crate) fn given(self, name: &str) -> Option<Self> {
        self.get(name).filter(|value| !value.is_null())
    }

    /// This node and all those inside it that are objects.
    pub(super) fn objects(self) -> impl Iterator<Item = Members<'a>> {
        (0..self.0.len()).map(move |at| Self(&self.0[at..]).members()).filter(|all| all.len() > 0)
    }

    pub(crate) fn to_value(self) -> Value {
        match self.view() {
            View::Null => Value::Null,
            View::Bool(flag) => flag.into(),
            View::Number(number) => number.into(),
            View::String(text) => text.into(),
            View::Array(items) => items.map(Self::to_value).collect(),
            View::Object(members) => members.map(|(key, value)| (key, value.to_value())).collect(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Items<'a> {
    tokens: &'a [Token<'a>],
    left: usize,
}

impl<'a> Iterator for Items<'a> {
    type Item = Node<'a>;

    #[inline]
    fn next(&mut self) -> Option<Node<'a>> {
        self.left = self.left.checked_sub(1)?;
        let inside = match self.tokens[0] {
            Token::Array { count, .. } | Token::Object { count, .. } => count,
            Token::String(_) | Token::Static(_) => 0,
        };
        self.tokens.split_off(..=inside).map(Node)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Items<'_> {}

/// Names and values take turns on the tape.
#[derive(Clone)]
pub(crate) struct Members<'a>(Items<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (&'a str, Node<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some((self.0.next()?.as_str()?, self.0.next()?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.left / 2, Some(self.0.left / 2))
    }
}

impl ExactSizeIterator for Members<'_> {}
