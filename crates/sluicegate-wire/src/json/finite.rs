//! Serialises an author's value, and refuses NaN and infinity, which serde_json writes as `null`.

use serde::ser::{self, Error as _, Serialize};
use serde_json::value::RawValue;
use serde_json::{Error, Result};

/// The JSON of `value`.
///
/// # Errors
///
/// If the value holds NaN or an infinity, or fails to serialise.
pub fn to_raw<T: Serialize + ?Sized>(value: &T) -> Result<Box<RawValue>> {
    let json = serde_json::value::to_raw_value(value)?;
    if memchr::memmem::find(json.get().as_bytes(), b"null").is_some() {
        value.serialize(FiniteCheck)?;
    }
    Ok(json)
}

/// A serialiser that writes nothing, and fails at a float that JSON cannot hold.
struct FiniteCheck;

/// Implements methods that have nothing to check.
macro_rules! accept {
    ($Output:ty = $output:expr; $($method:ident($($Argument:ty),*))*) => {$(
        fn $method(self, $(_: $Argument),*) -> Result<$Output> {
            Ok($output)
        }
    )*};
}

/// Implements methods whose last argument is a value to check.
macro_rules! check_inner {
    ($Receiver:ty; $($method:ident($($Argument:ty),*))*) => {$(
        fn $method<T: Serialize + ?Sized>(self: $Receiver, $(_: $Argument,)* value: &T) -> Result<()> {
            value.serialize(FiniteCheck)
        }
    )*};
}

type Name = &'static str;

impl ser::Serializer for FiniteCheck {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    fn serialize_f32(self, float: f32) -> Result<()> {
        self.serialize_f64(float.into())
    }

    fn serialize_f64(self, float: f64) -> Result<()> {
        if float.is_finite() {
            return Ok(());
        }
        Err(Error::custom(format_args!("JSON cannot hold the number {float}")))
    }

    accept! { () = ();
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_i128(i128) serialize_u128(u128) serialize_none() serialize_unit()
        serialize_unit_struct(Name) serialize_unit_variant(Name, u32, Name)
    }

    accept! { Self = Self;
        serialize_seq(Option<usize>) serialize_map(Option<usize>) serialize_tuple(usize)
        serialize_struct(Name, usize) serialize_struct_variant(Name, u32, Name, usize)
        serialize_tuple_struct(Name, usize) serialize_tuple_variant(Name, u32, Name, usize)
    }

    check_inner! { Self;
        serialize_some() serialize_newtype_struct(Name) serialize_newtype_variant(Name, u32, Name)
    }
}

macro_rules! containers {
    ($($Container:ident { $($methods:tt)* })*) => {$(
        impl ser::$Container for FiniteCheck {
            type Ok = ();
            type Error = Error;

            check_inner! { &mut Self; $($methods)* }
            accept! { () = (); end() }
        }
    )*};
}

containers! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(Name) }
    SerializeStructVariant { serialize_field(Name) }
}
