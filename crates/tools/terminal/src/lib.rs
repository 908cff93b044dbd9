//! How `pqntor` and `pqntor-studies` print and fail, so that scripts can treat both alike.
//!
//! Results go to standard output, and remarks to standard error: see [`output`]. A failure is one
//! line and an exit status: see [`exit`].
//!
//! Internal to `pqntor`: this interface may change in any release.

pub mod exit;
pub mod output;
