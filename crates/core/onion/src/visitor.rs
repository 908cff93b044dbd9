//! What a visitor decides on its way to an onion service.
//!
//! A [`Visit`] says which directory to ask or which introduction point to try next, and when to give
//! up. The [`Policy`] says what protection the user demands, and [`Descriptors`] spares later visits
//! the fetch. Nothing here is ever stored, since it would show what was visited.

mod descriptors;
mod error;
mod policy;
#[cfg(test)]
mod tests;
mod visit;

pub use self::descriptors::Descriptors;
pub use self::error::{Stage, VisitError};
pub use self::policy::{Demand, Policy, PqRefusal, Precedents, TooManyPrecedents};
pub use self::visit::{Attempt, Fetch, FetchFailure, Setback, Step, Visit};
