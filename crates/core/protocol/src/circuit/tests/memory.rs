//! What paused readers cost the node that holds their data.

use pqntor_cell::stream::EndReason;

use super::Kind::{Ours, Stock};
use super::*;

/// Starts a download that flows long enough for its window to open, and whose reader then pauses.
/// Gives the bytes that the client is left with.
fn pause_a_download(network: &mut Network, limit: u64) -> usize {
    let ((ours, theirs), data) = (network.connect(), vec![0; 9_000_000]);
    network.client_memory = Some(limit);
    let before = network.client.end.buffered();
    network.download(ours, theirs, &data[..40_000]);
    let now = network.now;
    while write(&mut network.exit().end, theirs, &data, now) > 0 {
        network.settle().unwrap();
        network.record.clear();
    }
    network.client.end.buffered() - before
}

#[test]
fn paused_downloads_fit_into_the_memory_however_wide_the_senders_window() {
    let mut roomy = Network::built(&[Ours], Suite::Pq512);
    assert!(pause_a_download(&mut roomy, 128 << 20) > 7_000_000, "free memory narrows nothing");

    let (mut network, limit) = (Network::built(&[Ours], Suite::Pq512), 16 << 20);
    (0..limit / 249_000).for_each(|_| _ = pause_a_download(&mut network, limit));
    let held = network.client.end.buffered() as u64;
    assert!(held < limit, "{held}");
}

#[test]
fn a_stock_exit_is_told_no_window_but_is_paused_sooner() {
    let held = |limit| {
        let mut network = Network::built(&[Stock], Suite::Ntor);
        let ((_, theirs), now) = (network.connect(), network.now);
        network.client_memory = Some(limit);
        while write(&mut network.exit().end, theirs, &[0; 5000], now) > 0 {
            network.settle().unwrap();
        }
        network.client.end.buffered() / 10_000
    };
    assert_eq!([held(128 << 20), held(1 << 20)], [25, 6]);
    let mut network = Network::built(&[Stock], Suite::Ntor);
    assert!(pause_a_download(&mut network, 1 << 20) > 1_000_000);
}

#[test]
fn shedding_resets_the_fullest_stream_at_both_ends_and_spares_its_neighbours() {
    let mut network = Network::built(&[Ours], Suite::Pq512);
    let (small, large, now) = (network.connect(), network.connect(), network.now);
    write(&mut network.exit().end, small.1, b"kept", now);
    write(&mut network.exit().end, large.1, &[0; 100_000], now);
    network.exit().end.stream(large.1).shut_down();
    network.settle().unwrap();

    network.client.end.reset_fullest_stream();
    assert_eq!(network.client.end.buffered(), 4);
    network.settle().unwrap();
    let reset = (Vec::new(), Some(Err(StreamError::Ended(EndReason::RESOURCELIMIT))));
    assert_eq!(read(&mut network.client.end, large.0), reset, "though its data had all come");
    assert_eq!(read(&mut network.exit().end, large.1), reset);
    assert_eq!(read(&mut network.client.end, small.0), (b"kept".into(), None));
}
