//! The arguments of control commands.

#![no_main]

#[allow(dead_code)]
#[path = "../../crates/router/control/src/wire.rs"]
mod wire;

use pqntor_torrc::{quote, unquote};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = (wire::pairs(text), wire::secret(text));
    assert_eq!(unquote(&quote(text)).map_or(text.into(), |(bytes, _)| bytes), text.as_bytes());
});
