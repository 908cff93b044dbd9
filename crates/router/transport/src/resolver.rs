//! How an exit finds the addresses of a name, and the name of an address.

mod lookup;
mod name_servers;
mod system;
#[cfg(test)]
mod tests;
mod watched_file;

pub use self::lookup::{Found, Lookup, LookupError, Resolver};
pub use self::system::SystemResolver;
