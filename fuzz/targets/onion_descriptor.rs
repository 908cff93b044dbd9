//! Each layer of an onion service's descriptor. The service, or whoever can sign for it, chooses
//! the hidden ones, so they are parsed here without their encryption.

#![no_main]

use std::sync::LazyLock;

use jiff::Timestamp;
use pqntor_identity::Ed25519Id;
use pqntor_onion::{Descriptor, MiddleLayer, SealedDescriptor, ServiceKeys};

static KEYS: LazyLock<ServiceKeys> = LazyLock::new(|| ServiceKeys::from_seed(&[1; 32]));
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = (SealedDescriptor::parse(text.as_bytes(), NOW), MiddleLayer::parse(text));
    let inner = Descriptor::parse_inner(text, &KEYS.address(), &Ed25519Id([1; 32]), NOW);
    if let Ok(Descriptor { pq_key: Some(key), .. }) = inner {
        assert!(!key.is_committed() || key == *KEYS.pq_key());
    }
});
