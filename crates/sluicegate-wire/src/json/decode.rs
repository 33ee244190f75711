//! Turns a [`Node`] into Rust types as serde_json would, but refuses a number that it would round.

use super::tape::{Members, Node, Tape, View};
use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserializer, Error as _, Expected, IntoDeserializer, Unexpected, Visitor};
use serde::forward_to_deserialize_any;
use std::borrow::Cow;
use std::fmt;

/// serde_json gives names with this start a meaning of its own.
pub(super) const SERDE_JSON_MARK: &str = "$serde_json::private::";

const TOO_MANY_DIGITS: &str = "the number has more digits than can be kept, and was not rounded";

/// Why a value does not fit a type. It leaves out the value, which may be huge or secret.
#[derive(Debug)]
pub struct DecodeError(Box<str>);

impl de::Error for DecodeError {
    fn custom<T: fmt::Display>(why: T) -> Self {
        Self(format!("{:.400}", why.to_string()).into())
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(format_args!("expected {expected}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::custom(format_args!("expected one of {}", expected.join(", ")))
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for DecodeError {}

/// Parses and decodes JSON, and names the place of any fault.
///
/// # Errors
///
/// If `json` is not JSON, does not fit `T`, or has a number that `T` would round.
pub fn from_slice<T: de::DeserializeOwned>(json: &[u8]) -> Result<T, DecodeError> {
    const MAX_DEPTH: usize = 128;
    let mut tape = Tape::new();
    let not_json = |error: simd_json::Error| {
        DecodeError::custom(format_args!("it is not valid JSON near byte {}", error.index()))
    };
    tape.read(json, MAX_DEPTH).map_err(not_json)?.decode()
}

impl<'a> Node<'a> {
    /// Decodes it, and names the place of any fault.
    pub fn decode<T: de::Deserialize<'a>>(self) -> Result<T, DecodeError> {
        // Tracking the path is slow, so only a value that failed is read that way.
        T::deserialize(self)
            .or_else(|_| serde_path_to_error::deserialize(self))
            .map_err(DecodeError::custom)
    }

    /// For a visitor that may keep any type, such as `Value`, and so cannot be known to want a float.
    fn visit_exact_float<V: Visitor<'a>>(
        self,
        float: f64,
        visitor: V,
    ) -> Result<V::Value, DecodeError> {
        // A float holds any number of so few digits, unless it is extremely small.
        let is_short = self.json().len() <= f64::DIGITS as usize && float.is_normal();
        if is_short || self.decimal().is_some_and(|exact| exact.is_held_by(float)) {
            return visitor.visit_f64(float);
        }
        Err(DecodeError::custom(TOO_MANY_DIGITS))
    }

    /// Checks that a float type can stand for this number. Rounding a fraction is what such a type
    /// is for, but changing a whole number, which may be an id, or making it zero or infinite, is not.
    fn check_float<F: Into<f64> + Copy + fmt::LowerExp>(
        self,
        rounded: F,
        mantissa_bits: u32,
    ) -> Result<(), DecodeError> {
        let size = rounded.into().abs();
        if size > 0.0 && size < (1u64 << mantissa_bits) as f64 {
            return Ok(());
        }
        match self.decimal() {
            Some(exact) if size.is_infinite() || (size == 0.0 && !exact.is_zero()) => {
                Err(DecodeError::custom("the number is out of range"))
            }
            Some(exact) if exact.is_whole() && !exact.is_held_by(rounded) => {
                Err(DecodeError::custom(TOO_MANY_DIGITS))
            }
            _ => Ok(()),
        }
    }

    /// Reads an integer past 64 bits from its digits, since the tape holds only a float for it.
    fn wide_integer<T: std::str::FromStr>(self) -> Option<T> {
        matches!(self.view(), View::Number(number) if number.is_f64())
            .then(|| self.json().parse().ok())?
    }
}

fn entries<'a>(
    members: Members<'a>,
) -> MapDeserializer<'a, impl Iterator<Item = (Key<'a>, Node<'a>)>, DecodeError> {
    MapDeserializer::new(members.map(|(name, value)| (Key(name), value)))
}

impl<'a> Deserializer<'a> for Node<'a> {
    type Error = DecodeError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        match self.view() {
            View::Null => visitor.visit_unit(),
            View::Bool(flag) => visitor.visit_bool(flag),
            View::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(natural), _) => visitor.visit_u64(natural),
                (_, Some(negative)) => visitor.visit_i64(negative),
                _ => self.visit_exact_float(number.as_f64().unwrap_or(f64::NAN), visitor),
            },
            View::String(text) => visitor.visit_borrowed_str(text),
            View::Array(items) => SeqDeserializer::new(items).deserialize_any(visitor),
            View::Object(members) => entries(members).deserialize_any(visitor),
        }
    }

    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        let View::Number(number) = self.view() else { return self.deserialize_any(visitor) };
        let float = number.as_f64().unwrap_or(f64::NAN);
        self.check_float(float, f64::MANTISSA_DIGITS)?;
        visitor.visit_f64(float)
    }

    fn deserialize_f32<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        let View::Number(number) = self.view() else { return self.deserialize_any(visitor) };
        let float = number.as_f64().unwrap_or(f64::NAN) as f32;
        self.check_float(float, f32::MANTISSA_DIGITS)?;
        visitor.visit_f32(float)
    }

    fn deserialize_i128<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        match self.wide_integer() {
            Some(integer) => visitor.visit_i128(integer),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_u128<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        match self.wide_integer() {
            Some(integer) => visitor.visit_u128(integer),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, DecodeError> {
        // Only serde_json can make its own `RawValue`.
        if name.starts_with(SERDE_JSON_MARK) {
            return match self.json() {
                Cow::Borrowed(json) => serde_json::Deserializer::from_str(json)
                    .deserialize_newtype_struct(name, visitor),
                Cow::Owned(_) => self.to_value().deserialize_newtype_struct(name, visitor),
            }
            .map_err(DecodeError::custom);
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, DecodeError> {
        match self.view() {
            View::String(variant) => visitor.visit_enum(variant.into_deserializer()),
            View::Object(members) if members.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(entries(members)))
            }
            _ => Err(DecodeError::custom("expected a string, or an object with one member")),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 u8 u16 u32 u64 char str string bytes byte_buf unit unit_struct seq
        tuple tuple_struct map struct identifier
    }
}

/// A member's name, which a map with keys such as `u32` reads as JSON.
struct Key<'a>(&'a str);

macro_rules! read_key_as_json {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
            let mut json = serde_json::Deserializer::from_str(self.0);
            let key = json.$method(visitor).ok().filter(|_| self.0.trim() == self.0);
            key.filter(|_| json.end().is_ok()).ok_or_else(|| DecodeError::custom("a key has the wrong type"))
        }
    )*};
}

impl<'a> Deserializer<'a> for Key<'a> {
    type Error = DecodeError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        visitor.visit_borrowed_str(self.0)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, DecodeError> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, DecodeError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, DecodeError> {
        visitor.visit_enum(self.0.into_deserializer())
    }

    read_key_as_json! {
        deserialize_bool deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
        deserialize_i128 deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
        deserialize_u128 deserialize_f32 deserialize_f64
    }

    forward_to_deserialize_any! {
        <W: Visitor<'a>>
        char str string bytes byte_buf unit unit_struct seq tuple tuple_struct map struct
        identifier ignored_any
    }
}

impl<'a> IntoDeserializer<'a, DecodeError> for Node<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'a> IntoDeserializer<'a, DecodeError> for Key<'a> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
