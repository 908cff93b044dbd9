//! Whether a node goes by its own conventions, or by tor's.

/// Whose defaults hold for the options that are not given.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Dialect {
    #[default]
    Pqntor,
    /// The node was started in tor's place.
    Tor(Verbosity),
}

/// How much a node in tor's place prints where no `Log` line says so.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verbosity {
    /// `--quiet`
    Nothing,
    /// `--hush`
    Warnings,
    #[default]
    Notices,
}
