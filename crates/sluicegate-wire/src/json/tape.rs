//! JSON that has been read once, into a flat list of tokens.
//!
//! Routing, the schema check, middleware and the handler all read these same tokens, so no two of
//! them can see different requests, and long text is scanned only once.

use super::decimal::Decimal;
use super::spans;
use super::write::{ObjectWriter, write_array, write_text, write_value};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Number, Value};
use simd_json::prelude::ValueAsScalar;
use simd_json::{Buffers, INPUT_PADDING, Node as Token, StaticNode};
use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::ops::Range;
use std::sync::OnceLock;

/// A thread keeps its parser's buffers unless a message made them larger than this.
const KEPT_BYTES: usize = 1 << 20;
const KEPT_BUFFERS: usize = 3;

thread_local! {
    /// The parser's buffers, each with the depth limit that it was made for. A program has few limits.
    static BUFFERS: RefCell<Vec<(usize, Buffers)>> = const { RefCell::new(Vec::new()) };
    static SPARE_TEXT: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// A copy of a text, whose buffer is kept for the thread's next one.
#[derive(Default)]
struct TextCopy(Vec<u8>);

impl TextCopy {
    /// The parser reads past the end, in whole blocks.
    fn padded(json: &[u8]) -> Self {
        let mut buffer = SPARE_TEXT.take();
        buffer.clear();
        buffer.reserve_exact(json.len() + INPUT_PADDING);
        buffer.extend_from_slice(json);
        buffer.extend_from_slice(&[b' '; INPUT_PADDING]);
        Self(buffer)
    }
}

impl Drop for TextCopy {
    fn drop(&mut self) {
        if (1..=KEPT_BYTES).contains(&self.0.capacity()) {
            _ = SPARE_TEXT.try_with(|spare| spare.set(std::mem::take(&mut self.0)));
        }
    }
}

/// The storage that [`Node`]s borrow from. It holds one value.
///
/// ```
/// # use sluicegate_wire::json::Tape;
/// let mut tape = Tape::new();
/// let order = tape.read(br#"{"total": 1.10}"#, 8)?;
/// assert_eq!(order.get("total").unwrap().json(), "1.10");
/// # Ok::<(), simd_json::Error>(())
/// ```
pub struct Tape<'a> {
    /// A copy of the text, in which the parser unescapes strings.
    unescaped: TextCopy,
    tokens: simd_json::Tape<'a>,
    source: Source<'a>,
}

/// The text that a tape was read from.
#[derive(Default)]
struct Source<'a> {
    json: &'a [u8],
    /// The address of the first token, from which any other token's number follows.
    first_token: usize,
    tokens: usize,
    /// Each token's place in the text. Most messages never need it.
    spans: OnceLock<Vec<Range<u32>>>,
}

/// One value on a tape.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    /// The value's own token, and then those of everything inside it.
    tokens: &'a [Token<'a>],
    /// `None` for a value that was never text.
    source: Option<&'a Source<'a>>,
}

/// What a [`Node`] is.
pub enum View<'a> {
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number, rounded if it fits neither 64 bits nor a float. [`Node::decimal`] is exact.
    Number(Number),
    /// A string, unescaped.
    String(&'a str),
    /// An array.
    Array(Items<'a>),
    /// An object.
    Object(Members<'a>),
}

impl Default for Tape<'_> {
    fn default() -> Self {
        Self::new()
    }
}

impl<'a> Tape<'a> {
    /// An empty tape, which allocates nothing.
    pub fn new() -> Self {
        let tokens = simd_json::Tape(Vec::new());
        Self { unescaped: TextCopy::default(), tokens, source: Source::default() }
    }

    /// Parses `json`, which may nest `max_depth` levels.
    pub fn read(&'a mut self, json: &'a [u8], max_depth: usize) -> simd_json::Result<Node<'a>> {
        let kept = BUFFERS.with_borrow_mut(|kept| {
            Some(kept.swap_remove(kept.iter().position(|(depth, _)| *depth == max_depth)?).1)
        });
        let mut buffers = kept.unwrap_or_else(|| Buffers::with_max_depth(0, max_depth));
        self.unescaped = TextCopy::padded(json);
        let text = &mut self.unescaped.0;
        let parsed = simd_json::fill_tape_padded(text, json.len(), &mut buffers, &mut self.tokens);
        if json.len() <= KEPT_BYTES {
            BUFFERS.with_borrow_mut(|kept| {
                kept.truncate(KEPT_BUFFERS - 1);
                kept.push((max_depth, buffers));
            });
        }
        parsed?;
        self.source.json = json;
        self.source.first_token = self.tokens.0.as_ptr().addr();
        self.source.tokens = self.tokens.0.len();
        Ok(Node { tokens: &self.tokens.0, source: Some(&self.source) })
    }

    /// Lays out a value that is already in memory.
    pub fn hold(&'a mut self, value: &'a Value) -> Node<'a> {
        append(&mut self.tokens.0, value);
        Node { tokens: &self.tokens.0, source: None }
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
            for item in items {
                append(tokens, item);
            }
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
    /// `null`.
    pub const NULL: Node<'static> =
        Node { tokens: &[Token::Static(StaticNode::Null)], source: None };
    /// `{}`.
    pub const EMPTY: Node<'static> =
        Node { tokens: &[Token::Object { len: 0, count: 0 }], source: None };

    /// Lends `text` as a string node.
    pub fn with_string<T>(text: &str, borrow: impl FnOnce(Node<'_>) -> T) -> T {
        borrow(Node { tokens: &[Token::String(text)], source: None })
    }

    /// A number that no other living node has.
    pub fn address(self) -> usize {
        self.tokens.as_ptr().addr()
    }

    /// How many values and names it is made of.
    pub fn token_count(self) -> usize {
        self.tokens.len()
    }

    /// Roughly the most memory that it takes once decoded, which is as a `serde_json::Value`.
    pub fn decoded_size(self) -> usize {
        /// The smallest node of a `BTreeMap` has room for eleven members.
        const MAP_NODE: usize = 11 * (size_of::<String>() + size_of::<Value>());
        let size = |token: &Token<'_>| match token {
            Token::String(text) => size_of::<Value>() + text.len(),
            Token::Object { len: 1.., .. } => MAP_NODE,
            _ => size_of::<Value>(),
        };
        self.tokens.iter().map(size).sum()
    }

    /// What kind of value it is, with its contents.
    #[inline]
    pub fn view(self) -> View<'a> {
        match self.tokens[0] {
            Token::String(text) => View::String(text),
            Token::Array { len, .. } => View::Array(self.children(len)),
            Token::Object { .. } => View::Object(self.members()),
            Token::Static(StaticNode::Bool(flag)) => View::Bool(flag),
            Token::Static(scalar) => (scalar.as_u64().map(Number::from))
                .or_else(|| scalar.as_i64().map(Number::from))
                .or_else(|| Number::from_f64(scalar.cast_f64()?))
                .map_or(View::Null, View::Number),
        }
    }

    /// The text, if it is a string.
    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        if let Token::String(text) = self.tokens[0] { Some(text) } else { None }
    }

    /// Whether it is `null`.
    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self.tokens[0], Token::Static(StaticNode::Null))
    }

    /// Whether it is an object.
    #[inline]
    pub fn is_object(self) -> bool {
        matches!(self.tokens[0], Token::Object { .. })
    }

    /// Its members. Anything but an object has none.
    #[inline]
    pub fn members(self) -> Members<'a> {
        let count = if let Token::Object { len, .. } = self.tokens[0] { len } else { 0 };
        Members(self.children(count))
    }

    /// Its items. Anything but an array has none.
    #[inline]
    pub fn items(self) -> Items<'a> {
        self.children(if let Token::Array { len, .. } = self.tokens[0] { len } else { 0 })
    }

    /// The member with this name.
    #[inline]
    pub fn get(self, name: &str) -> Option<Self> {
        self.members().find_map(|(key, value)| (key == name).then_some(value))
    }

    /// The member with this name, unless it is null.
    #[inline]
    pub fn get_non_null(self, name: &str) -> Option<Self> {
        self.get(name).filter(|value| !value.is_null())
    }

    /// Its JSON, byte for byte as it was read.
    pub fn json(self) -> Cow<'a, str> {
        match self.source_text() {
            Some(text) => Cow::Borrowed(text),
            None => Cow::Owned(self.to_value().to_string()),
        }
    }

    /// Its JSON with no white space. For a small part of a long message, this is quicker than
    /// [`json`](Self::json).
    pub fn to_compact(self) -> String {
        let mut out = Vec::with_capacity(128);
        self.write_compact(&mut out);
        String::from_utf8(out).expect("JSON is UTF-8")
    }

    fn write_compact(self, out: &mut Vec<u8>) {
        match self.view() {
            View::Number(number) if number.is_f64() => {
                out.extend_from_slice(self.json().as_bytes())
            }
            View::String(text) => write_text(out, text),
            View::Array(items) => write_array(out, items, |out, item| item.write_compact(out)),
            View::Object(members) => ObjectWriter::write(out, |object| {
                for (name, member) in members {
                    member.write_compact(object.escaped_key(name));
                }
            }),
            View::Null | View::Bool(_) | View::Number(_) => write_value(out, &self.to_value()),
        }
    }

    /// An owned copy of [`json`](Self::json).
    pub fn to_raw(self) -> Box<RawValue> {
        RawValue::from_string(self.json().into_owned()).expect("a node is valid JSON")
    }

    /// Its exact value, if it is a number.
    pub fn decimal(self) -> Option<Decimal> {
        match self.view() {
            View::Number(number) if number.is_f64() => Decimal::parse(&self.json()),
            View::Number(integer) => Decimal::parse(&integer.to_string()),
            _ => None,
        }
    }

    /// A copy in which long numbers are rounded. Deserialise a `Value` to have them refused.
    pub fn to_value(self) -> Value {
        match self.view() {
            View::Null => Value::Null,
            View::Bool(flag) => flag.into(),
            View::Number(number) => number.into(),
            View::String(text) => text.into(),
            View::Array(items) => items.map(Self::to_value).collect(),
            View::Object(members) => members.map(|(key, value)| (key, value.to_value())).collect(),
        }
    }

    /// The members of this node, and of every object inside it.
    pub(super) fn objects(self) -> impl Iterator<Item = Members<'a>> {
        (self.tokens.iter().enumerate())
            .filter(|(_, token)| matches!(token, Token::Object { len: 1.., .. }))
            .map(move |(at, _)| Self { tokens: &self.tokens[at..], ..self }.members())
    }

    #[inline]
    fn children(self, count: usize) -> Items<'a> {
        Items { tokens: &self.tokens[1..], source: self.source, remaining: count }
    }

    fn source_text(self) -> Option<&'a str> {
        simdutf8::basic::from_utf8(self.source_bytes()?).ok()
    }

    pub(crate) fn source_bytes(self) -> Option<&'a [u8]> {
        let source = self.source?;
        let token = (self.address() - source.first_token) / size_of::<Token<'_>>();
        let span =
            source.spans.get_or_init(|| spans::find(source.json, source.tokens)).get(token)?;
        Some(&source.json[span.start as usize..span.end as usize])
    }
}

impl Serialize for Node<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_raw().serialize(serializer)
    }
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.json())
    }
}

/// The items of an array.
#[derive(Clone)]
pub struct Items<'a> {
    tokens: &'a [Token<'a>],
    source: Option<&'a Source<'a>>,
    remaining: usize,
}

impl<'a> Iterator for Items<'a> {
    type Item = Node<'a>;

    #[inline]
    fn next(&mut self) -> Option<Node<'a>> {
        self.remaining = self.remaining.checked_sub(1)?;
        let inside = match self.tokens[0] {
            Token::Array { count, .. } | Token::Object { count, .. } => count,
            Token::String(_) | Token::Static(_) => 0,
        };
        Some(Node { tokens: self.tokens.split_off(..=inside)?, source: self.source })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.remaining, Some(self.remaining))
    }
}

impl ExactSizeIterator for Items<'_> {}

/// The members of an object. On the tape, each value follows its name.
#[derive(Clone)]
pub struct Members<'a>(Items<'a>);

impl<'a> Iterator for Members<'a> {
    type Item = (&'a str, Node<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let Token::String(name) = self.0.tokens.split_off_first()? else { return None };
        Some((name, self.0.next()?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl ExactSizeIterator for Members<'_> {}
