//! Writes the files of a network on this machine, and supervises its processes.
//!
//! A network has one *authority*, which publishes the list of relays; *relays*, which pass traffic
//! on; *clients*, which send it through three of them; and maybe *onion services*, which take
//! connections without showing where they are. Each is a process, whose settings file is called a
//! *torrc*.
//!
//! A [`Plan`] says which nodes there are. A [`Network`] gives them keys, ports and torrcs, starts
//! them in order and notices when one dies. A [`Testbed`] adds a server to send traffic to.
//!
//! Internal to `pqntor`: this interface may change in any release.

mod death;
mod error;
mod machine;
mod network;
mod node;
mod plan;
mod process;
mod sweeper;
mod testbed;
mod torrc;
mod usage;

pub use pqntor_authority::AllowedRelay;

pub use crate::death::Death;
pub use crate::error::Error;
pub use crate::machine::Machine;
pub use crate::network::Network;
pub use crate::node::Node;
pub use crate::plan::{NodePlan, Plan, Role, customary_address};
pub use crate::sweeper::Sweeper;
pub use crate::testbed::Testbed;
pub use crate::usage::Usage;
