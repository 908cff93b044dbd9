//! What a table says about an algorithm besides its figures.

use pqntor_cell::{Format, RelayCommand};
use serde::Serialize;

pub const LIBOQS: &str = "liboqs";
pub const AWS_LC: &str = "AWS-LC";

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Label {
    #[serde(rename = "algorithm")]
    pub name: &'static str,
    pub library: &'static str,
    pub standing: Standing,
    /// NIST's security category. An algorithm that a quantum computer breaks has none.
    pub level: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// In a FIPS or a standards-track RFC.
    Standard,
    /// On its way to a standard, or deployed without one.
    Candidate,
    /// Dropped from NIST's process, or disallowed.
    Retired,
    Broken,
}

impl Label {
    pub const fn classical(name: &'static str, library: &'static str, standing: Standing) -> Self {
        Self { name, library, standing, level: None }
    }

    pub const fn post_quantum(
        name: &'static str,
        library: &'static str,
        standing: Standing,
        level: u8,
    ) -> Self {
        Self { name, library, standing, level: Some(level) }
    }
}

impl Standing {
    pub fn name(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::Candidate => "candidate",
            Self::Retired => "retired",
            Self::Broken => "broken",
        }
    }
}

/// The relay cells that carry `bytes`, at Tor's 498 to a cell.
pub fn cells(bytes: usize) -> usize {
    bytes.div_ceil(Format::V0.capacity(RelayCommand::DATA))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_cell_holds_498_bytes() {
        assert_eq!([498, 499, 1184].map(super::cells), [1, 2, 3]);
    }
}
