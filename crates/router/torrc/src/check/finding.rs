//! One thing that may be amiss between several options.

use crate::Config;
use crate::error::{Complaint, Place};

pub(super) struct Finding {
    pub applies: bool,
    /// The options that it follows from. It is reported at the first of them that has a line.
    pub options: &'static [&'static str],
    pub message: &'static str,
}

impl Finding {
    pub fn complaint(&self, config: &Config) -> Complaint {
        let Some(line) = self.options.iter().find_map(|option| config.lines(option).next()) else {
            let whole = |file: &_| Place { file: Some(From::from(file)), line: None, rank: 0 };
            return Complaint { place: config.file().map(whole), message: self.message.into() };
        };
        line.complaint(self.message)
    }
}
