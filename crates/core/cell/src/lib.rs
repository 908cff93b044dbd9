//! Cells, relay messages and onion layers of pqntor.
//!
//! Internal to `pqntor`: this interface may change in any release.

/// Gives a one-byte newtype its named values, and shows it by name.
macro_rules! named_values {
    ($type:ident { $($name:ident = $value:literal,)* }) => {
        impl $type {
            $(pub const $name: Self = Self($value);)*
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match self.0 {
                    $($value => f.write_str(stringify!($name)),)*
                    other => write!(f, "{other}"),
                }
            }
        }

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}

pub mod create;
mod extensions;
mod frame;
mod layer;
mod reader;
mod relay;
pub mod stream;

pub use extensions::Extensions;
pub use frame::{BODY_LEN, Body, CELL_LEN, Cell, Command, HEADER_LEN, split_mut};
pub use layer::{Cipher, Layer, Party, Tag};
pub use reader::{Malformed, Reader};
pub use relay::{Format, Message, RelayCommand};
