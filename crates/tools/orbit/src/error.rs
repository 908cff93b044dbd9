//! The crate's one error, and the range check that most often raises it.

use std::ops::RangeInclusive;

/// What is wrong with a file or a parameter, in words for the user.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

pub(crate) fn within(field: &str, value: f64, range: RangeInclusive<f64>) -> Result<(), Error> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(Error(format!("{field} is {value}; it must be from {} to {}", range.start(), range.end())))
}
