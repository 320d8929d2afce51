//! Format 2: bincode's numbers and strings, in records that can gain fields.
//!
//! Each struct and each enum value is a *frame*: its length, and then its fields in the order that
//! `layout` lists them. An enum's first field is its variant's number. Zero, false, none, empty
//! and a struct of these are all the one byte 0, and such fields are left off the end of a frame.
//!
//! So a field can be added at the end of any frame:
//! - A reader that does not know the field skips to the end of the frame.
//! - A reader that does know it, and finds the frame ended, takes it as zero.
//! - While the field is zero, no byte changes.
//!
//! Never remove, reorder or retype a field. A new field that changes what the table does still
//! takes a new format, since an older replica would skip it; so does a new variant.

mod field;
mod layout;

pub(super) use self::field::Field;
#[cfg(test)]
pub(super) use self::field::{FrameReader, FrameWriter};

pub(super) fn read<T: Field>(mut body: &[u8]) -> Result<T, String> {
    let record = T::read(&mut body)?;
    body.is_empty().then_some(record).ok_or_else(|| "it has bytes left over".to_owned())
}
