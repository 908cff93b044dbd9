//! Statistics, tables and plots for pqntor's measurements.
//!
//! Internal to `pqntor`: this interface may change in any release.

mod page;
mod plot;
mod stats;
mod table;
mod text;
mod verdict;

pub use page::{File, Page};
pub use plot::{Axis, Chart, Curves, Mark, Svg};
pub use stats::{Confidence, Interval, Sample, Summary, binomial_interval};
pub use table::{Cell, Column, Table};
pub use text::printable;
pub use verdict::Verdict;
