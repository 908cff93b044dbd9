//! Cells that a client has no reason to expect, and those that only look like them.

use pqntor_cell::RelayCommand;
use pqntor_cell::stream::{EndReason, Resolved};
use rand::RngExt;

use super::Kind::{Old, Ours, Stock};
use super::*;

const CONNECTED: RelayCommand = RelayCommand::CONNECTED;
const DATA: RelayCommand = RelayCommand::DATA;
const END: RelayCommand = RelayCommand::END;
const SENDME: RelayCommand = RelayCommand::SENDME;
const XOFF: RelayCommand = RelayCommand::XOFF;
const XON: RelayCommand = RelayCommand::XON;

impl Network {
    /// Has the exit send a message on a stream, while it hears nothing from the client.
    fn inject(&mut self, command: RelayCommand, stream: u16) -> Result<(), Refusal> {
        self.exit().end.onion.send(command, stream, &[EndReason::DONE.0]);
        self.record.clear();
        self.settle_with(|cell| cell.bytes.retain(|_| !cell.is_outward))
    }

    /// How many of these messages on the first stream the client takes before it finds fault.
    fn tolerated(&mut self, commands: impl IntoIterator<Item = RelayCommand>) -> usize {
        commands.into_iter().take_while(|command| self.inject(*command, 1).is_ok()).count()
    }

    /// A circuit whose first stream has sent so many bytes to a prompt reader.
    fn after_upload(kind: Kind, len: usize) -> Self {
        let mut network = Self::built(&[kind], Suite::Pq512);
        let ((ours, theirs), now) = (network.connect(), network.now);
        for _ in 0..len / 10_000 {
            assert_eq!(write(&mut network.client.end, ours, &[0; 10_000], now), 10_000);
            network.settle().unwrap();
            read(&mut network.exit().end, theirs);
        }
        network.settle().unwrap();
        network
    }
}

fn fault(misbehaviour: Misbehaviour) -> Result<(), Refusal> {
    Err(Fault::from(misbehaviour).into())
}

#[test]
fn padding_and_empty_data_close_a_clients_circuit_but_not_a_relays() {
    for (command, stream, misbehaviour) in
        [(RelayCommand::DROP, 0, Misbehaviour::Padding), (DATA, 1, Misbehaviour::EmptyData)]
    {
        let mut network = Network::built(&OURS, Suite::Pq512);
        network.connect();
        network.client.end.onion.send(command, stream, &[]);
        assert_eq!(network.settle(), Ok(()));
        network.exit().end.onion.send(command, stream, &[]);
        assert_eq!(network.settle(), fault(misbehaviour));
    }
}

#[test]
fn a_fragment_must_be_asked_for_and_full() {
    for (is_extending, len, is_taken) in [(true, 490, true), (true, 9, false), (false, 490, false)]
    {
        let mut network = Network::built(&[Ours], Suite::Pq512);
        if is_extending {
            let hop = &network.plan(Suite::Pq512, Carriage::Telescoping)[0];
            let request = Request::single(hop, &Parameters::default(), &mut network.rng).unwrap();
            network.client.extend(request, network.now).unwrap();
        }
        network.exit().end.onion.send(RelayCommand::EXTENDED_WIDE, 0, &vec![9; len]);
        let outcome = network.settle_with(|cell| cell.bytes.retain(|_| !cell.is_outward));
        assert_eq!(
            outcome,
            if is_taken { Ok(()) } else { fault(Misbehaviour::FragmentOutOfPlace) }
        );
    }
}

#[test]
fn a_stream_that_has_sent_nothing_takes_no_flow_control_and_one_answer() {
    for kind in [Ours, Stock, Old] {
        for command in [XON, XOFF, SENDME, CONNECTED, RelayCommand::RESOLVED] {
            assert_eq!(Network::after_upload(kind, 0).tolerated([command]), 0, "{command:?}");
        }
        for command in [END, DATA, XON] {
            assert_eq!(Network::after_upload(kind, 0).tolerated([END, command]), 1);
        }
        assert_eq!(
            Network::after_upload(kind, 0).inject(END, 2),
            fault(Misbehaviour::UnknownStream)
        );
    }
}

#[test]
fn an_answer_must_fit_its_question() {
    let mut network = Network::built(&[Ours], Suite::Pq512);
    network.client.open(&Purpose::Resolve("example.org".into()), network.now).unwrap();
    assert_eq!(network.inject(CONNECTED, 1), fault(Misbehaviour::StreamMessageOutOfPlace));
}

#[test]
fn flow_control_is_earned_by_the_bytes_sent() {
    let pauses = || [XOFF, XON].into_iter().cycle();
    // An honest exit can pause this upload twice, and a stock one can advise a rate twice.
    assert_eq!(Network::after_upload(Stock, 500_000).tolerated(pauses().take(99)), 2 * 4);
    assert_eq!(Network::after_upload(Stock, 500_000).tolerated([XON; 99]), 4);
    assert_eq!(Network::after_upload(Ours, 500_000).tolerated([XON]), 0);
    assert_eq!(Network::after_upload(Ours, 500_000).tolerated([XOFF, XOFF]), 1);
}

#[test]
fn a_closed_stream_takes_what_can_have_been_in_flight_and_no_more() {
    for (kind, in_flight) in [(Ours, MAX_WINDOW as usize + 1000), (Old, 500)] {
        let abandoned = || {
            let mut network = Network::built(&[kind], Suite::Pq512);
            let key = network.client.open(&destination(), network.now).unwrap();
            network.client.end.stream(key).release(EndReason::DONE);
            network
        };
        assert_eq!(abandoned().tolerated([CONNECTED, DATA, END, END]), 3);
        assert_eq!(abandoned().tolerated([CONNECTED, CONNECTED]), 1);
        assert_eq!(abandoned().tolerated([DATA]), 0);
        let flood = [CONNECTED].into_iter().chain([DATA; 20_000]);
        assert_eq!(abandoned().tolerated(flood), 1 + in_flight);
    }
}

#[test]
fn nothing_is_in_flight_once_the_exit_has_answered_a_later_request() {
    let mut network = Network::built(&[Ours], Suite::Pq512);
    let (first, _) = network.connect();
    network.client.open(&destination(), network.now).unwrap();
    network.client.end.stream(first).release(EndReason::DONE);
    network.client.open(&destination(), network.now).unwrap();
    network.inject(CONNECTED, 2).unwrap();
    assert_eq!(network.inject(DATA, 1), Ok(()), "that request left before the END");
    network.inject(CONNECTED, 3).unwrap();
    assert_eq!(network.inject(DATA, 1), fault(Misbehaviour::UnknownStream));
}

#[test]
fn honest_ends_never_trip_the_checks_however_their_cells_cross() {
    let (rng, data) = (&mut StdRng::seed_from_u64(4), vec![0; 400_000]);
    for kind in [Ours, Stock, Old] {
        let mut network = Network::built(&[kind], Suite::Pq512);
        let (mut ours, mut theirs, now) = (Vec::new(), Vec::new(), network.now);
        for _ in 0..4000 {
            if ours.len() < 3 {
                ours.push(network.client.open(&destination(), now).unwrap());
            }
            if let Some(key) = network.accepted.pop_front() {
                network.exit().end.stream(key).connected(None);
                theirs.push(key);
            }
            let (end, keys) = match rng.random() {
                true if !theirs.is_empty() => (&mut network.exit().end, &mut theirs),
                _ => (&mut network.client.end, &mut ours),
            };
            let index = rng.random_range(0..keys.len());
            match rng.random_range(0..20) {
                0 => end.stream(keys.remove(index)).release(EndReason::DONE),
                1 => end.stream(keys[index]).shut_down(),
                2..5 => drop(read(end, keys[index])),
                _ => drop(write(end, keys[index], &data[..1 << rng.random_range(8..18)], now)),
            }
            network.collect();
            for _ in 0..rng.random_range(0..100) {
                let Some(cell) = network.wire.pop_front() else { break };
                network.deliver(&cell).unwrap();
            }
        }
    }
}

#[test]
fn an_answer_may_cross_the_end_of_a_lookup() {
    let mut network = Network::built(&[Ours], Suite::Pq512);
    let ours = network.client.open(&Purpose::Resolve("example.org".into()), network.now).unwrap();
    network.settle().unwrap();
    let theirs = network.accepted.pop_front().unwrap();
    network.exit().end.stream(theirs).resolved(&Resolved::PermanentError);
    network.client.end.stream(ours).release(EndReason::DONE);
    assert_eq!(network.settle(), Ok(()));
    assert_eq!(network.inject(END, 1), fault(Misbehaviour::UnknownStream));
}
