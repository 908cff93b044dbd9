//! Inventories, and the URLs of `get`.

#![no_main]

use pqntor_clients::http::Url;
use pqntor_deploy::Inventory;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ =
        (Inventory::parse("fuzz", text).map(|inventory| inventory.nodes()), text.parse::<Url>());
});
