//! What is wrong with a torrc, and where.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// Why a torrc, or a change to it, was refused.
#[derive(Debug, thiserror::Error)]
pub struct Error {
    pub(crate) place: Option<Place>,
    pub(crate) message: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub file: Option<Arc<Path>>,
    pub line: Option<usize>,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { place: None, message: message.into() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) => write!(f, "{place}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.as_deref().unwrap_or(Path::new("torrc")).display())?;
        self.line.map_or(Ok(()), |line| write!(f, " line {line}"))
    }
}
