//! The fields that several messages share: an authentication key, and a list of extensions.

use pqntor_cell::{Malformed, Reader};
use pqntor_identity::Ed25519Id;

const ED25519: u8 = 2;

/// A message's extensions, as pairs of a type and a value.
pub(super) struct Extensions<'a>(Vec<(u8, &'a [u8])>);

impl<'a> Extensions<'a> {
    pub fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let entries = (0..reader.u8()?).map(|_| Ok((reader.u8()?, reader.bytes8()?)));
        entries.collect::<Result<_, _>>().map(Self)
    }

    /// The first of this type: later ones are to be ignored, as are unknown types.
    pub fn get(&self, kind: u8) -> Option<&'a [u8]> {
        self.0.iter().find(|(found, _)| *found == kind).map(|&(_, value)| value)
    }

    /// Appends those that are present, after their count.
    pub fn write(entries: &[Option<(u8, &[u8])>], body: &mut Vec<u8>) {
        body.push(entries.iter().flatten().count() as u8);
        for &(kind, value) in entries.iter().flatten() {
            body.extend([kind, value.len() as u8]);
            body.extend(value);
        }
    }
}

/// A key of 32 bytes that follows its type, which must be `kind`, and its length.
pub(super) fn read_key(reader: &mut Reader, kind: u8) -> Result<[u8; 32], Malformed> {
    let (found, key) = (reader.u8()?, reader.bytes16()?);
    key.try_into().ok().filter(|_| found == kind).ok_or(reader.malformed())
}

pub(super) fn write_key(kind: u8, key: &[u8; 32], body: &mut Vec<u8>) {
    body.extend([kind, 0, 32]);
    body.extend(key);
}

pub(super) fn read_auth_key(reader: &mut Reader) -> Result<Ed25519Id, Malformed> {
    read_key(reader, ED25519).map(Ed25519Id)
}

pub(super) fn write_auth_key(key: &Ed25519Id, body: &mut Vec<u8>) {
    write_key(ED25519, &key.0, body);
}
