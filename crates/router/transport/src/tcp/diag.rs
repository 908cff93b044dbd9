//! Asks the kernel what it has measured on a TCP connection, as `ss -i` does.
//!
//! The question goes over netlink (`sock_diag(7)`) and names the connection by its addresses, so
//! it costs the link's own task nothing.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

use crate::network::Measured;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const NLM_F_REQUEST: u16 = 1;
const INET_DIAG_INFO: u16 = 2;
const IPPROTO_TCP: u8 = 6;
/// The sizes of `nlmsghdr`, `inet_diag_req_v2` and `inet_diag_msg`.
const HEADER_LEN: usize = 16;
const REQUEST_LEN: usize = 56;
const REPLY_LEN: usize = 72;

/// `None` if the connection has closed, or if the kernel will not say.
pub(super) fn measure(local: SocketAddr, remote: SocketAddr) -> Option<Measured> {
    let (flags, protocol) = (SocketFlags::CLOEXEC, Some(netlink::SOCK_DIAG));
    let socket = net::socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, protocol).ok()?;
    net::send(&socket, &request(local, remote), SendFlags::empty()).ok()?;
    let mut reply = [0; 2048];
    // The kernel has answered by the time that `send` returns.
    let (len, _) = net::recv(&socket, &mut reply, RecvFlags::DONTWAIT).ok()?;
    let info = tcp_info(&reply[..len])?;
    Some(Measured {
        round_trip: Duration::from_micros(u32::from_ne_bytes(at(info, 68)?).into()),
        retransmissions: u32::from_ne_bytes(at(info, 100)?),
        bytes_sent: u64::from_ne_bytes(at(info, 120)?),
        bytes_received: u64::from_ne_bytes(at(info, 128)?),
        segments: u32::from_ne_bytes(at(info, 156)?),
    })
}

fn request(local: SocketAddr, remote: SocketAddr) -> Vec<u8> {
    let family = if local.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let padded = |address: SocketAddr| match address.ip() {
        IpAddr::V4(ip) => (u128::from(ip.to_bits()) << 96).to_be_bytes(),
        IpAddr::V6(ip) => ip.octets(),
    };
    let (any_state, any_interface, no_cookie) = ([0xff; 4], [0; 4], [0xff; 8]);
    [
        &((HEADER_LEN + REQUEST_LEN) as u32).to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &[0; 8],
        &[family.as_raw() as u8, IPPROTO_TCP, 1 << (INET_DIAG_INFO - 1), 0],
        &any_state,
        &local.port().to_be_bytes(),
        &remote.port().to_be_bytes(),
        &padded(local),
        &padded(remote),
        &any_interface,
        &no_cookie,
    ]
    .concat()
}

fn tcp_info(reply: &[u8]) -> Option<&[u8]> {
    const LISTENING: u8 = 10;
    // For a connection that is gone, the kernel answers with the listener of its port.
    let is_connection = u16::from_ne_bytes(at(reply, 4)?) == SOCK_DIAG_BY_FAMILY
        && *reply.get(HEADER_LEN + 1)? != LISTENING;
    let mut attributes = reply.get(HEADER_LEN + REPLY_LEN..).filter(|_| is_connection)?;
    loop {
        let len = usize::from(u16::from_ne_bytes(at(attributes, 0)?));
        let value = attributes.get(4..len)?;
        if u16::from_ne_bytes(at(attributes, 2)?) == INET_DIAG_INFO {
            return Some(value);
        }
        attributes = attributes.get(len.next_multiple_of(4)..)?;
    }
}

fn at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    #[ignore = "needs a kernel with tcp_diag"]
    fn tells_what_a_connection_carried() -> std::io::Result<()> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let mut caller = TcpStream::connect(listener.local_addr()?)?;
        let (mut callee, remote) = listener.accept()?;
        callee.write_all(&[0; 700])?;
        caller.read_exact(&mut [0; 700])?;
        caller.write_all(&[0; 30])?;
        callee.read_exact(&mut [0; 30])?;

        let local = callee.local_addr()?;
        let measured = measure(local, remote).unwrap();
        assert_eq!((measured.bytes_sent, measured.bytes_received, measured.segments), (700, 30, 1));
        assert!(measured.round_trip > Duration::ZERO);
        assert!(measure(local, (remote.ip(), 1).into()).is_none());
        Ok(())
    }
}
