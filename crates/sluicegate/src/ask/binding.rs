//! Who and what sealed state is for. State that was sealed for anything else does not open.

use super::digest::digest;
use crate::caller::CallerKey;
use sluicegate_wire::RawJson;
use sluicegate_wire::json::{self, Node, Tape};

pub(crate) struct Binding<'a> {
    pub(crate) caller: CallerKey,
    pub(crate) method: &'a str,
    pub(crate) subject: &'a str,
    pub(crate) arguments: Node<'a>,
}

/// A [`Binding`] for a call that outlives its request's message. Most such calls never ask a
/// question, so its digest is left until one does.
pub(crate) struct OwnedBinding {
    prefix: Vec<u8>,
    arguments: RawJson,
}

impl Binding<'_> {
    pub(super) fn digest(&self) -> String {
        digest(self.prefix(), self.arguments)
    }

    pub(crate) fn to_owned(&self) -> OwnedBinding {
        OwnedBinding { prefix: self.prefix(), arguments: self.arguments.into() }
    }

    fn prefix(&self) -> Vec<u8> {
        let caller =
            if self.caller == CallerKey::ANONYMOUS { &[][..] } else { self.caller.as_bytes() };
        json::to_vec(&(caller, self.method, self.subject))
    }
}

impl OwnedBinding {
    pub(super) fn into_digest(self) -> String {
        let mut tape = Tape::new();
        let arguments = tape.read(self.arguments.as_bytes(), usize::MAX);
        digest(self.prefix, arguments.expect("they were read once already"))
    }
}
