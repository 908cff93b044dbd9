//! Torrcs, and with them the values of every option.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    // The fuzzer should not wander into other files.
    if !text.contains('%') {
        let _ = pqntor_torrc::Config::parse(text);
    }
});
