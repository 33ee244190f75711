//! The table [Clx] that says which bytes of a DOC file make up its text.

use super::doc_properties::patch_properties;
use super::{counted, u32_at};
use crate::normalize::SUBSCRIPT;
use std::collections::BTreeMap;
use std::ops::Range;

// The short form of a property, which a fast save gives to a whole piece [Prm0].
const BOLD: u8 = 0x55 << 1;
const ITALIC: u8 = 0x56 << 1;
const SCRIPT: u8 = 0x68 << 1;

const ONE_BYTE_CHARACTERS: usize = 1 << 30;

/// A stretch of text in one encoding.
#[derive(Clone)]
pub(super) struct Piece {
    pub(super) bytes: Range<usize>,
    pub(super) character_bytes: usize,
    property: [u8; 2],
}

impl Piece {
    /// Adds a character to the end of the main stream, where it is free of any piece's encoding.
    pub(super) fn appended(main: &mut Vec<u8>, c: char, script: Option<char>) -> Self {
        main.extend(u16::try_from(c).unwrap_or(0xfffd).to_le_bytes());
        let property =
            [if script == Some(SUBSCRIPT) { ITALIC } else { BOLD }, script.is_some().into()];
        Self { bytes: main.len() - 2..main.len(), character_bytes: 2, property }
    }
}

pub(super) struct PieceTable {
    /// The lists of properties that pieces may refer to.
    lists: Vec<u8>,
    /// In the order of the text.
    pub(super) pieces: Vec<Piece>,
}

impl PieceTable {
    /// Reads the table, with its properties patched.
    pub(super) fn read(table: &mut [u8]) -> Option<Self> {
        let mut at = 0;
        while *table.get(at)? == 1 {
            let list = counted(table, at + 1)?;
            at = list.end;
            patch_properties(table.get_mut(list)?);
        }
        let count = (u32_at(table, at + 1)? as usize).checked_sub(4)? / 12;
        let (positions, entries) = table[at + 5..].split_at_checked(4 * (count + 1))?;
        let mut pieces = Vec::new();
        for (index, entry) in entries.as_chunks::<8>().0.iter().take(count).enumerate() {
            let property = match [entry[6], entry[7]] {
                [BOLD | ITALIC, _] => [0, 0],
                [SCRIPT, 2] => [ITALIC, 1],
                [SCRIPT, is_raised] => [BOLD, is_raised],
                other => other,
            };
            let length =
                u32_at(positions, 4 * index + 4)?.checked_sub(u32_at(positions, 4 * index)?)?;
            let (start, character_bytes) = match u32_at(entry, 2)? as usize {
                place if place & ONE_BYTE_CHARACTERS == 0 => (place, 2),
                place => ((place ^ ONE_BYTE_CHARACTERS) / 2, 1),
            };
            let bytes = start..start + length as usize * character_bytes;
            pieces.push(Piece { bytes, character_bytes, property });
        }
        Some(Self { lists: table[..at].to_vec(), pieces })
    }

    /// The table's bytes, with the character at each of these places replaced by a piece.
    pub(super) fn write(self, replaced: &BTreeMap<usize, Piece>) -> Vec<u8> {
        let mut pieces = Vec::new();
        for mut rest in self.pieces {
            for (&at, replacement) in replaced.range(rest.bytes.clone()) {
                pieces.extend([Piece { bytes: rest.bytes.start..at, ..rest }, replacement.clone()]);
                rest.bytes.start = at + rest.character_bytes;
            }
            pieces.push(rest);
        }
        let mut table = self.lists;
        let number = |number: usize| (number as u32).to_le_bytes();
        table.push(2);
        table.extend(number(4 + 12 * pieces.len()));
        let mut position = 0;
        table.extend(number(position));
        for piece in &pieces {
            position += piece.bytes.len() / piece.character_bytes;
            table.extend(number(position));
        }
        for Piece { bytes, character_bytes, property } in pieces {
            let place = if character_bytes == 1 {
                (2 * bytes.start) | ONE_BYTE_CHARACTERS
            } else {
                bytes.start
            };
            table.extend([[0, 0].as_slice(), &number(place), &property].concat());
        }
        table
    }
}
