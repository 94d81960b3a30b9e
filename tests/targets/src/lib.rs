//! Every size, alignment, offset and constant of the format, as the compiler has them for the target
//! of this build. They lie in the library file as they are, so no code of that target has to run.

#![no_std]

use transom_layout::describe::{CONSTANTS, RECORDS};

/// [`TABLE`] begins with this twice, which nothing else in the file does.
pub const MARKER: [u8; 16] = *b"transom numbers:";

const ROWS: usize = {
    let (mut rows, mut r) = (2 + RECORDS.len() + CONSTANTS.len(), 0);
    while r < RECORDS.len() {
        rows += RECORDS[r].fields.len();
        r += 1;
    }
    rows
};

const fn row(size: usize, other: u64) -> [u8; 16] {
    (size as u128 | (other as u128) << 64).to_le_bytes()
}

/// After the markers, a row for each record followed by its fields, and then one for each constant.
/// A row is two little-endian 64-bit numbers: the size, and the alignment, offset or value.
pub static TABLE: [[u8; 16]; ROWS] = {
    let (mut table, mut at, mut r, mut c) = ([MARKER; ROWS], 2, 0, 0);
    while r < RECORDS.len() {
        let (record, mut f) = (&RECORDS[r], 0);
        table[at] = row(record.size, record.align as u64);
        while f < record.fields.len() {
            table[at + 1 + f] = row(record.fields[f].size, record.fields[f].offset as u64);
            f += 1;
        }
        (at, r) = (at + 1 + f, r + 1);
    }
    while c < CONSTANTS.len() {
        table[at + c] = row(CONSTANTS[c].size, CONSTANTS[c].value as u64);
        c += 1;
    }
    table
};
