//! Recognises TCP segments that are sent again, from their sequence numbers.

use std::collections::HashMap;

/// For each direction of each connection, the sequence number after the last one seen.
#[derive(Default)]
pub struct Repeats(HashMap<[u8; 12], u32>);

/// Past this all connections are forgotten, which can miss one repeat on each.
const MAX_CONNECTIONS: usize = 1 << 16;
const TCP: u8 = 6;
const FIN: u8 = 1;
const SYN: u8 = 2;

impl Repeats {
    /// Whether an IPv4 packet is a TCP segment that begins with something seen before.
    pub fn is_repeat(&mut self, packet: &[u8]) -> bool {
        self.judge(packet).unwrap_or(false)
    }

    fn judge(&mut self, packet: &[u8]) -> Option<bool> {
        let ip = packet.first_chunk::<20>().filter(|ip| ip[9] == TCP)?;
        let segment = packet.get(usize::from(ip[0] & 15) * 4..)?;
        let tcp = segment.first_chunk::<20>()?;
        let data = segment.len().checked_sub(usize::from(tcp[12] >> 4) * 4)?;
        let length = data as u32 + (tcp[13] & (SYN | FIN)).count_ones();
        if length == 0 {
            return None;
        }
        let mut connection = [0; 12];
        connection[..8].copy_from_slice(&ip[12..]);
        connection[8..].copy_from_slice(&tcp[..4]);
        let start = u32::from_be_bytes(*tcp[4..].first_chunk()?);
        let end = start.wrapping_add(length);
        if self.0.len() >= MAX_CONNECTIONS {
            self.0.clear();
        }
        let next = self.0.entry(connection).or_insert(start);
        // A SYN with another number begins a new connection on the same ports.
        if tcp[13] & SYN != 0 && *next != end {
            *next = start;
        }
        let is_before = |a: u32, b: u32| a.wrapping_sub(b).cast_signed() < 0;
        let is_repeat = is_before(start, *next);
        if is_before(*next, end) {
            *next = end;
        }
        Some(is_repeat)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_told_from_new_data_across_the_wrap() {
        let mut repeats = Repeats::default();
        for (port, flags, start, data, expected) in [
            (1, SYN, u32::MAX - 50, 0, false),
            (1, SYN, u32::MAX - 50, 0, true),
            (1, 0, u32::MAX - 49, 100, false),
            (1, 0, 50, 100, false),
            (1, 0, u32::MAX - 49, 100, true),
            (1, 0, 149, 0, false),
            (2, 0, 50, 100, false),
            (1, FIN, 150, 0, false),
            (1, FIN, 150, 0, true),
            (1, SYN, 7, 0, false),
            (1, 0, 8, 10, false),
        ] {
            let mut packet = vec![0; 40 + data];
            (packet[0], packet[9], packet[21], packet[32], packet[33]) =
                (0x45, TCP, port, 0x50, flags);
            packet[24..28].copy_from_slice(&start.to_be_bytes());
            assert_eq!(repeats.is_repeat(&packet), expected, "{flags} at {start}");
        }
    }
}
