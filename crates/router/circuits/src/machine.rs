//! What the code that moves cells needs of a circuit, in either role.

use std::time::Instant;

use pqntor_cell::Cell;
use pqntor_protocol::Fault;
use pqntor_protocol::circuit::{
    ClientCircuit, ClientEvent, Endpoint, RelayCircuit, RelayEvent, Side,
};

/// A [`ClientCircuit`] or a [`RelayCircuit`], whose methods of the same names say what these do.
pub trait Machine: Send + 'static {
    type Event;

    /// Whether streams lead to the node's own user, who may take any time to read them.
    const SERVES_OWN_USER: bool;

    fn receive(&mut self, from: Side, cell: Cell, now: Instant) -> Result<(), Fault>;
    fn take_output(&mut self, to: Side) -> Vec<u8>;
    fn next_event(&mut self) -> Option<Self::Event>;
    fn endpoint(&mut self) -> &mut Endpoint;
    fn next_deadline(&self) -> Option<Instant>;
    fn handle_timeout(&mut self, now: Instant) -> Result<(), Fault>;
    fn close(&mut self);
}

/// The methods that the two types have with the same signatures.
macro_rules! delegate {
    () => {
        fn next_event(&mut self) -> Option<Self::Event> {
            self.next_event()
        }

        fn endpoint(&mut self) -> &mut Endpoint {
            self.endpoint()
        }

        fn next_deadline(&self) -> Option<Instant> {
            self.next_deadline()
        }

        fn handle_timeout(&mut self, now: Instant) -> Result<(), Fault> {
            self.handle_timeout(now)
        }

        fn close(&mut self) {
            self.close();
        }
    };
}

/// A client has only an outward link, so it is never asked about the other side.
impl Machine for ClientCircuit {
    type Event = ClientEvent;

    const SERVES_OWN_USER: bool = true;

    fn receive(&mut self, _: Side, cell: Cell, now: Instant) -> Result<(), Fault> {
        self.receive(cell, now)
    }

    fn take_output(&mut self, _: Side) -> Vec<u8> {
        self.take_output()
    }

    delegate!();
}

impl Machine for RelayCircuit {
    type Event = RelayEvent;

    const SERVES_OWN_USER: bool = false;

    fn receive(&mut self, from: Side, cell: Cell, now: Instant) -> Result<(), Fault> {
        self.receive(from, cell, now)
    }

    fn take_output(&mut self, to: Side) -> Vec<u8> {
        self.take_output(to)
    }

    delegate!();
}
