//! Reads and rewrites a list of properties [Sprm] in a DOC file.

use super::super::font::script_of_rise;
use super::u16_at;
use crate::normalize::{SUBSCRIPT, SUPERSCRIPT};

pub(super) const DELETED: u16 = 0x0800;
pub(super) const HIDDEN: u16 = 0x083c;
pub(super) const CHARACTER_STYLE: u16 = 0x4a30;
pub(super) const FONT: u16 = 0x4a4f;
pub(super) const SYMBOL: u16 = 0x6a09;
const BOLD: u16 = 0x0835;
const ITALIC: u16 = 0x0836;
const SCRIPT: u16 = 0x2a48;
const RISE: u16 = 0x4845;
const TABLE_LAYOUT: u16 = 0xd608;

/// Each property in a list [grpprl], with its value.
fn properties(mut list: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let property = u16_at(list, 0)?;
        let length = match property >> 13 {
            0 | 1 => 1,
            2 | 4 | 5 => 2,
            7 => 3,
            3 => 4,
            _ if property == TABLE_LAYOUT => usize::from(u16_at(list, 2)?) + 1,
            _ => usize::from(*list.get(2)?) + 1,
        };
        let value;
        (value, list) = list[2..].split_at_checked(length)?;
        Some((property, value))
    })
}

pub(super) fn value_of(property: u16, list: &[u8]) -> Option<&[u8]> {
    properties(list).filter(|(other, _)| *other == property).last().map(|(_, value)| value)
}

/// Whether a toggle is on, given whether it is in the style.
pub(super) fn is_on(property: u16, list: &[u8], in_style: bool) -> bool {
    match value_of(property, list) {
        None | Some([0x80]) => in_style,
        Some([0x81]) => !in_style,
        Some(value) => value != [0],
    }
}

pub(super) fn number_of(property: u16, list: &[u8]) -> Option<u16> {
    u16_at(value_of(property, list)?, 0)
}

pub(super) fn script_of(list: &[u8]) -> Option<char> {
    match value_of(SCRIPT, list) {
        Some([1]) => Some(SUPERSCRIPT),
        Some([2]) => Some(SUBSCRIPT),
        _ => script_of_rise((number_of(RISE, list)? as i16).into()),
    }
}

pub(super) fn patch_properties(list: &mut [u8]) {
    let script = script_of(list);
    let overrides_style = script.is_some() || value_of(SCRIPT, list).is_some();
    let mut patched = Vec::with_capacity(list.len());
    for (property, value) in properties(list) {
        // There is no room to turn off both bold and italic, so the style that sets them goes.
        let is_overridden = property == CHARACTER_STYLE && overrides_style;
        if !is_overridden && !matches!(property, BOLD | ITALIC | SCRIPT | RISE) {
            patched.extend(property.to_le_bytes().iter().chain(value));
        }
    }
    if overrides_style {
        patched.extend(if script == Some(SUBSCRIPT) { ITALIC } else { BOLD }.to_le_bytes());
        patched.push(script.is_some().into());
    }
    // Zeros read as properties that mean nothing.
    patched.resize(list.len(), 0);
    list.copy_from_slice(&patched);
}
