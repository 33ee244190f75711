//! Builds a request's path so that no argument can leave its place in it.

use crate::error::{Error, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use std::fmt::{Display, Write};

/// Everything but RFC 3986's unreserved characters, and two more that delimit nothing here.
const ENCODED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b':').remove(b'@');

const BAD_SEGMENT: &str = "a value in the path is empty, or is `.` or `..`";

/// Percent-encodes text so that it is one path segment, or one name or value of a query.
pub fn encode(text: &str) -> impl Display {
    utf8_percent_encode(text, ENCODED)
}

/// The path of a request: a list of strings, or a tuple of any [`Segment`]s.
///
/// ```
/// # use sluicegate::{prelude::*, upstream::Subpath};
/// # fn example(git: Upstream, owner: String, number: u64, file: String) {
/// let repositories = git.get(["users", &owner, "repos"]);
/// let issue = git.get(("repos", &owner, "issues", number));
/// let readme = git.get(("repos", &owner, "contents", Subpath(&file)));
/// # }
/// ```
pub trait IntoPath<Marker> {
    #[doc(hidden)]
    fn append_to(self, path: &mut String) -> Result;
}

/// One part of a path: text, a whole number, or text that is marked as holding slashes.
///
/// Many servers decode `%2F` before they route, so `x/salary` as a name would reach another endpoint.
/// Plain text with a slash or a backslash is therefore refused.
pub trait Segment {
    #[doc(hidden)]
    fn append_to(&self, path: &mut String) -> Result;
}

/// Text whose slashes part segments, such as a file's path in a repository.
#[derive(Clone, Copy, Debug)]
pub struct Subpath<T>(pub T);

/// Text that is one segment with its slashes as `%2F`, such as a GitLab project's full name.
#[derive(Clone, Copy, Debug)]
pub struct EncodedSlashes<T>(pub T);

impl Segment for str {
    fn append_to(&self, path: &mut String) -> Result {
        if self.contains(['/', '\\']) {
            return Err(Error::arguments("a value in the path holds a slash or a backslash"));
        }
        EncodedSlashes(self).append_to(path)
    }
}

impl Segment for String {
    fn append_to(&self, path: &mut String) -> Result {
        self.as_str().append_to(path)
    }
}

impl<T: Segment + ?Sized> Segment for &T {
    fn append_to(&self, path: &mut String) -> Result {
        T::append_to(self, path)
    }
}

impl<T: AsRef<str>> Segment for Subpath<T> {
    fn append_to(&self, path: &mut String) -> Result {
        self.0.as_ref().split('/').try_for_each(|segment| segment.append_to(path))
    }
}

impl<T: AsRef<str>> Segment for EncodedSlashes<T> {
    fn append_to(&self, path: &mut String) -> Result {
        // An empty last segment would pass for a trailing slash, and reach the collection above it.
        if self.0.as_ref().is_empty() {
            return Err(Error::arguments(BAD_SEGMENT));
        }
        path.push('/');
        path.extend(utf8_percent_encode(self.0.as_ref(), ENCODED));
        Ok(())
    }
}

macro_rules! integer_segments {
    ($($Integer:ty)*) => {$(
        impl Segment for $Integer {
            fn append_to(&self, path: &mut String) -> Result {
                Ok(write!(path, "/{self}")?)
            }
        }
    )*};
}

integer_segments!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

#[doc(hidden)]
pub enum List {}
#[doc(hidden)]
pub enum Tuple {}

impl<I: IntoIterator<Item: AsRef<str>>> IntoPath<List> for I {
    fn append_to(self, path: &mut String) -> Result {
        self.into_iter().try_for_each(|segment| Segment::append_to(segment.as_ref(), path))
    }
}

macro_rules! tuple_paths {
    () => {};
    ($First:ident $first:ident $($Rest:ident $rest:ident)*) => {
        impl<$First: Segment, $($Rest: Segment),*> IntoPath<Tuple> for ($First, $($Rest,)*) {
            fn append_to(self, path: &mut String) -> Result {
                let ($first, $($rest,)*) = self;
                Segment::append_to(&$first, path)?;
                $(Segment::append_to(&$rest, path)?;)*
                Ok(())
            }
        }
        tuple_paths!($($Rest $rest)*);
    };
}

tuple_paths!(A a B b C c D d E e F f G g H h I i J j);

/// Checks that an encoded path cannot climb out of the base URL.
pub(super) fn check_encoded(path: &str) -> Result {
    if matches!(path, "" | "/") {
        return Ok(());
    }
    let path =
        path.strip_prefix('/').ok_or_else(|| Error::arguments("a path must begin with a slash"))?;
    // The URL parser drops these, which could join two dots.
    if path.contains(['\t', '\n', '\r']) {
        return Err(Error::arguments("a path must be percent-encoded"));
    }
    for segment in path.strip_suffix('/').unwrap_or(path).split('/') {
        // Some servers decode `%2F` before they resolve dots, so dots behind one count too.
        let segment = percent_decode_str(segment).decode_utf8_lossy();
        let mut parts = segment.split(['/', '\\']);
        if parts.clone().all(str::is_empty) || parts.any(|part| matches!(part, "." | "..")) {
            return Err(Error::arguments(BAD_SEGMENT));
        }
    }
    Ok(())
}
