//! The arguments of control commands.

#![no_main]

#[allow(dead_code)]
#[path = "../../crates/router/node/src/control/wire.rs"]
mod wire;

use pqntor_node::config;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = (wire::pairs(text), wire::secret(text));
    assert_eq!(
        config::unquote(&config::quote(text)).map_or(text.into(), |(bytes, _)| bytes),
        text.as_bytes()
    );
});
