//! Measures the emulator from outside, with UDP between two hosts on one link.

use std::io::{self, IoSlice};
use std::net::UdpSocket;
use std::thread;
use std::time::{Duration, Instant};

use rustix::net::{MMsgHdr, SendAncillaryBuffer, SendFlags, sendmmsg};
use serde::Serialize;

use crate::error::cannot;
use crate::{Accuracy, Channel, Error, Loss, Network, Series, Topology, sys};

#[derive(Clone, Copy, Debug, Serialize)]
pub struct RoundTrip {
    pub set_ms: f64,
    pub median_ms: f64,
    pub max_ms: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rate {
    pub set_mbit: f64,
    pub measured_mbit: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Losses {
    pub set_percent: f64,
    pub sent: u64,
    pub lost: u64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Capacity {
    pub offered_per_second: f64,
    pub delivered_per_second: f64,
    pub accuracy: Accuracy,
}

/// A full-size IP packet, and the UDP payload that makes one.
const PACKET_BYTES: usize = 1500;
const PAYLOAD_BYTES: usize = PACKET_BYTES - 28;
const LINK_DELAY: Duration = Duration::from_millis(5);
/// After this much silence nothing more is on its way.
const SILENCE: Duration = Duration::from_millis(300);

pub fn round_trip(set: Duration, pings: usize) -> Result<RoundTrip, Error> {
    let (_network, [near, far]) = pair(Channel::with_delay(set / 2))?;
    let ping = |_| {
        let start = Instant::now();
        for (from, to) in [(&near, &far), (&far, &near)] {
            to.set_read_timeout(Some(set + SILENCE))?;
            from.send(&[0])?;
            to.recv(&mut [0])?;
        }
        Ok(start.elapsed())
    };
    let times: io::Result<Vec<_>> = (0..pings.max(1)).map(ping).collect();
    let mut times = times.map_err(cannot("carry a ping"))?;
    times.sort();
    let ms = |time: Duration| time.as_secs_f64() * 1e3;
    let (median, max) = (times[times.len() / 2], times[times.len() - 1]);
    Ok(RoundTrip { set_ms: ms(set), median_ms: ms(median), max_ms: ms(max) })
}

/// Offers a link half as much again as its rate, and times what comes out.
pub fn rate(set_mbit: f64, lasting: Duration) -> Result<Rate, Error> {
    let (rate, queue) = (Series::constant(set_mbit * 1e6), Series::constant(100 * PACKET_BYTES));
    let (_network, ends) = pair(Channel { rate, queue, ..Channel::with_delay(LINK_DELAY) })?;
    let packet_mbit = PACKET_BYTES as f64 * 8.0 / 1e6;
    let stream = stream(&ends, 1.5 * set_mbit / packet_mbit, lasting)?;
    Ok(Rate { set_mbit, measured_mbit: stream.received_per_second * packet_mbit })
}

pub fn losses(set_percent: f64, packets: u64) -> Result<Losses, Error> {
    const PER_SECOND: f64 = 20_000.0;
    let loss = Series::constant(Loss { probability: set_percent / 100.0, burst: None });
    let (_network, ends) = pair(Channel { loss, ..Channel::with_delay(LINK_DELAY) })?;
    let stream = stream(&ends, PER_SECOND, Duration::from_secs_f64(packets as f64 / PER_SECOND))?;
    Ok(Losses { set_percent, sent: stream.sent, lost: stream.sent.saturating_sub(stream.received) })
}

/// Offers full-size packets to a link that has only a delay.
pub fn capacity(offered_per_second: f64, lasting: Duration) -> Result<Capacity, Error> {
    let (network, ends) = pair(Channel::with_delay(LINK_DELAY))?;
    let delivered_per_second = stream(&ends, offered_per_second, lasting)?.received_per_second;
    Ok(Capacity { offered_per_second, delivered_per_second, accuracy: network.accuracy() })
}

struct Stream {
    sent: u64,
    received: u64,
    received_per_second: f64,
}

fn pair(channel: Channel) -> Result<(Network, [UdpSocket; 2]), Error> {
    let network = Network::start(Topology::pair(channel), 1, "reno")?;
    let open = |host: usize| {
        network.hosts()[host].enter(|| {
            let socket = UdpSocket::bind((Topology::address(host), 9))?;
            socket.connect((Topology::address(1 - host), 9))?;
            rustix::net::sockopt::set_socket_recv_buffer_size(&socket, 4 << 20)?;
            Ok::<_, io::Error>(socket)
        })?
    };
    let ends = open(0).and_then(|near| Ok([near, open(1)?])).map_err(cannot("open a socket"))?;
    Ok((network, ends))
}

/// Sends and receives on one thread, which leaves the other core of a small host to the switch.
fn stream(
    [near, far]: &[UdpSocket; 2],
    per_second: f64,
    lasting: Duration,
) -> Result<Stream, Error> {
    let total = (per_second * lasting.as_secs_f64()).round() as u64;
    let (mut sent, mut received) = (0, 0);
    let start = Instant::now();
    let (mut first, mut last) = (None, start);
    while sent < total || last.elapsed() < SILENCE {
        let due = total.min((start.elapsed().as_secs_f64() * per_second) as u64);
        sent += send_burst(near, (due - sent).min(32)).map_err(cannot("send a packet"))?;
        let arrived = sys::discard_datagrams(far).map_err(cannot("receive a packet"))?;
        if arrived > 0 {
            (last, received) = (Instant::now(), received + arrived);
            first.get_or_insert((last, received));
        }
        if sent == due {
            thread::sleep(Duration::from_micros(50));
        }
    }
    let since =
        |(time, count): (Instant, u64)| (received - count) as f64 / (last - time).as_secs_f64();
    let received_per_second = first.filter(|(time, _)| *time < last).map_or(0.0, since);
    Ok(Stream { sent, received, received_per_second })
}

/// One system call for many packets, or the sender would tire before the switch.
fn send_burst(socket: &UdpSocket, packets: u64) -> io::Result<u64> {
    let payload = [IoSlice::new(&[0; PAYLOAD_BYTES])];
    let mut controls: Vec<_> = (0..packets).map(|_| SendAncillaryBuffer::default()).collect();
    let mut messages: Vec<_> =
        controls.iter_mut().map(|control| MMsgHdr::new(&payload, control)).collect();
    Ok(sendmmsg(socket, &mut messages, SendFlags::empty())? as u64)
}
