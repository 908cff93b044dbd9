//! Checks that the handshakes are real: verified, complete, and counted as the socket counts them.

mod openssl;

use std::net::{Shutdown, TcpListener, TcpStream};
use std::{io, thread};

use super::*;

fn pair(name: &str) -> Pair {
    pairs().into_iter().find(|pair| pair.name() == name).unwrap()
}

fn once(peers: &Peers) -> anyhow::Result<window::Window> {
    window::run(&Venue::loopback(), peers, Duration::ZERO)
}

/// The two ends of a TCP connection.
fn connection() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
}

#[test]
fn the_papers_pairs_are_all_there() {
    let at = |level| {
        let pairs = pairs().into_iter().filter(|pair| pair.group.kind != Kind::Hybrid);
        pairs.filter(|pair| pair.scheme.level == level).count()
    };
    assert_eq!([1, 3, 5].map(at), [15, 8, 10]);
    assert_eq!(select(&["mlkem768 + mldsa65".into()]).unwrap().len(), 3);
    assert!(select(&["Ed25519".into(), "SIKE".into()]).is_err());
}

#[test]
fn a_relay_between_the_sockets_counts_the_same_bytes_even_past_64_kib() {
    let Pair { group, scheme } = pair("ML-KEM-1024 + SLH-DSA-SHA2-256f");
    let peers = Peers::new(group, &Credentials::new(scheme, true).unwrap()).unwrap();
    let ((client, near), (far, server)) = (connection(), connection());
    let relay = |mut from: &TcpStream, mut to: &TcpStream| {
        let count = io::copy(&mut from, &mut to).unwrap();
        let _ = to.shutdown(Shutdown::Write);
        count as usize
    };
    thread::scope(|scope| {
        let (up, down) = (scope.spawn(|| relay(&near, &far)), scope.spawn(|| relay(&far, &near)));
        scope.spawn(|| session::accept(&peers.server, server).unwrap());
        let counted = session::connect(&peers.client, client).unwrap();
        assert_eq!(counted, Bytes { sent: up.join().unwrap(), received: down.join().unwrap() });
        assert!(counted.sent.min(counted.received) > 2 * 49_856);
    });
}

#[test]
fn each_side_refuses_a_certificate_or_a_signature_that_is_not_the_peers() {
    let Pair { group, scheme } = pair("ML-KEM-512 + Falcon-512");
    let [ours, other] = [(); 2].map(|()| Credentials::new(scheme, true).unwrap());
    assert_eq!(once(&Peers::new(group, &ours).unwrap()).unwrap().completed.len(), 1);

    let stolen =
        rustls::sign::CertifiedKey::new(ours.server.cert.clone(), other.server.key.clone());
    for (side, forged) in [
        ("the client", Credentials { server: other.server.clone(), ..ours.clone() }),
        ("the client", Credentials { server: stolen.into(), ..ours.clone() }),
        ("the server", Credentials { client: other.client.clone(), ..ours.clone() }),
    ] {
        let error = format!("{:#}", once(&Peers::new(group, &forged).unwrap()).err().unwrap());
        assert!(error.starts_with(side) && error.contains("BadSignature"), "{error}");
    }
}

#[test]
fn quantities_take_their_unit_and_keep_to_their_range() {
    let parse = quantity("ms", 0.0..=100.0);
    assert_eq!(["20", "20ms", "2e1 ms"].map(&parse), [Ok(20.0), Ok(20.0), Ok(20.0)]);
    assert!(["", "-1", "101", "NaN", "2s"].iter().all(|text| parse(text).is_err()));
}
