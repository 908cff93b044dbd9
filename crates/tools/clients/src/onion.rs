//! Offers a server as an onion service, through a running node's control port.
//!
//! An *onion service* is reached at an address that is its public key, and the node passes each
//! visitor's connection on to an ordinary [`Server`]. Whoever holds the secret key holds the address.

mod key_file;
mod server;

use pqntor_onion::IdentityKey;
use zeroize::Zeroizing;

pub use self::key_file::{KeyFile, new_key};
pub use self::server::Server;
use crate::{Controller, Error};

/// Has the node offer `server` at the key's address and `port`, until `controller` is dropped.
pub async fn add(
    controller: &mut Controller,
    key: &IdentityKey,
    port: u16,
    server: &Server,
) -> Result<(), Error> {
    let port = pqntor_torrc::quote(&format!("{port},{server}"));
    let command = Zeroizing::new(format!("ADD_ONION ED25519-V3:{} Port={port}", *key.to_base64()));
    match controller.command(&command).await {
        Err(Error::Refused { code: 550, .. }) => Err(Error::AlreadyServed(key.address())),
        outcome => outcome.map(drop),
    }
}
