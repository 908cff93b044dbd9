//! Tor's command line, with a line of input for each argument.

#![no_main]

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let words = data.split(|&byte| byte == b'\n').map(|word| OsString::from_vec(word.into()));
    // Loading would open the files that it names. The `torrc` target has the options' values.
    let _ = pqntor_torrc::CommandLine::parse(&words.collect::<Vec<_>>());
});
