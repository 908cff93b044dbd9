//! Onion addresses, pins and ports, and the key files of services and their clients.

#![no_main]

use pqntor_onion::service::Port;
use pqntor_onion::{Address, BlindedKey, ClientPublicKey, ClientSecretKey, Host, IdentityKey, Pin};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Ok(key) = IdentityKey::from_file(data) {
        assert_eq!(*key.to_file(), data);
    }
    if let Ok(address) = Address::from_key_file(data) {
        assert_eq!(address.to_string().parse(), Ok(address));
    }
    let text = String::from_utf8_lossy(data);
    assert!(text.parse::<Host>().is_err() || Host::is_onion(&text));
    if let Ok(key) = ClientPublicKey::from_file(&text) {
        assert_eq!(ClientPublicKey::from_file(&key.to_file()), Ok(key));
    }
    let _ = (text.parse::<Address>(), text.parse::<BlindedKey>(), text.parse::<Pin>());
    let _ = (ClientSecretKey::from_file(&text), ClientSecretKey::from_base64(&text));
    let _ = (IdentityKey::from_base64(&text), Port::parse("80", Some(&text)));
});
