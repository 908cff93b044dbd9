//! The options for visiting onion services.

use pqntor_onion::visitor::Policy;
use pqntor_onion::{Address, Host};

use crate::values::{Parsed, parsed};

/// Reads `ADDRESS HASH`. The address may be a whole host name, or lack its `.onion`.
pub(super) fn pin(policy: &mut Policy, text: &str) -> Parsed<()> {
    let [name, hash] = text.split_whitespace().collect::<Vec<_>>()[..] else {
        return Err("expected an onion address and the hash of its post-quantum key".into());
    };
    let address: Address = match Host::is_onion(name) {
        true => parsed::<Host>(name)?.address,
        false => parsed(name)?,
    };
    let pin = parsed(hash)?;
    match policy.pins.insert(address, pin) {
        Some(earlier) if earlier != pin => {
            Err("an earlier line pins another key for this address; remove one".into())
        }
        _ => Ok(()),
    }
}
