//! The few rtnetlink requests that wire up a host, in the calling thread's namespace.

use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::io::{Errno, Result};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use crate::topology::{NETWORK, PREFIX_BITS};

pub const HOST_DEVICE: &str = "eth0";
const LOOPBACK_INDEX: u32 = 1;
const HOST_DEVICE_INDEX: u32 = 2;
/// Without ARP a host addresses frames to itself. As all share this address, the switch can pass
/// frames on unchanged.
const HOST_MAC: [u8; 6] = [2, 0, 0, 0, 0, 1];

const VETH_INFO_PEER: u16 = 1;
const RTAX_LOCK: u16 = 1;
const RTAX_CC_ALGO: u16 = 16;
const IFA_FLAGS: u16 = 8;
const CREATE: i32 = libc::NLM_F_CREATE | libc::NLM_F_EXCL;

/// Makes a veth pair: device `port` here, and [`HOST_DEVICE`] in the host's namespace.
pub fn add_veth(port: u32, host: BorrowedFd<'_>) -> Result<()> {
    let peer = [
        link_header(HOST_DEVICE_INDEX, 0),
        attribute(libc::IFLA_IFNAME, format!("{HOST_DEVICE}\0").as_bytes()),
        attribute(libc::IFLA_ADDRESS, &HOST_MAC),
        attribute(libc::IFLA_NET_NS_FD, &host.as_raw_fd().to_ne_bytes()),
    ];
    let info = [
        attribute(libc::IFLA_INFO_KIND, b"veth\0"),
        attribute(libc::IFLA_INFO_DATA, &attribute(VETH_INFO_PEER, &peer.concat())),
    ];
    let link = [link_header(port, libc::IFF_UP), attribute(libc::IFLA_LINKINFO, &info.concat())];
    request(libc::RTM_NEWLINK, CREATE, &link.concat())
}

pub fn bring_up_host(address: Ipv4Addr) -> Result<()> {
    request(libc::RTM_NEWLINK, 0, &link_header(LOOPBACK_INDEX, libc::IFF_UP))?;
    request(libc::RTM_NEWLINK, 0, &link_header(HOST_DEVICE_INDEX, libc::IFF_UP | libc::IFF_NOARP))?;
    let message = [
        vec![libc::AF_INET as u8, PREFIX_BITS, 0, libc::RT_SCOPE_UNIVERSE],
        HOST_DEVICE_INDEX.to_ne_bytes().to_vec(),
        attribute(libc::IFA_LOCAL, &address.octets()),
        attribute(IFA_FLAGS, &libc::IFA_F_NOPREFIXROUTE.to_ne_bytes()),
    ];
    request(libc::RTM_NEWADDR, CREATE, &message.concat())
}

/// Adds the route to the other hosts, and with it their connections' congestion control. Unlike
/// the sysctl, a route may name any algorithm that is loaded. `locked` overrules the sockets.
pub fn add_route(congestion_control: &str, locked: bool) -> Result<()> {
    let metrics = [
        attribute(RTAX_CC_ALGO, format!("{congestion_control}\0").as_bytes()),
        attribute(RTAX_LOCK, &(u32::from(locked) << RTAX_CC_ALGO).to_ne_bytes()),
    ];
    let message = [
        vec![libc::AF_INET as u8, PREFIX_BITS, 0, 0],
        vec![libc::RT_TABLE_MAIN, libc::RTPROT_STATIC, libc::RT_SCOPE_LINK, libc::RTN_UNICAST],
        vec![0; 4],
        attribute(libc::RTA_DST, &NETWORK.octets()),
        attribute(libc::RTA_OIF, &HOST_DEVICE_INDEX.to_ne_bytes()),
        attribute(libc::RTA_METRICS, &metrics.concat()),
    ];
    request(libc::RTM_NEWROUTE, CREATE, &message.concat())
}

/// A `struct ifinfomsg` that sets `flags` and changes no other.
fn link_header(index: u32, flags: i32) -> Vec<u8> {
    [[0; 4], index.to_ne_bytes(), flags.to_ne_bytes(), flags.to_ne_bytes()].concat()
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

fn request(kind: u16, flags: i32, body: &[u8]) -> Result<()> {
    const HEADER: usize = size_of::<libc::nlmsghdr>();
    let socket =
        net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    let length = ((HEADER + body.len()) as u32).to_ne_bytes();
    let flags = ((flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16).to_ne_bytes();
    let message = [&length[..], &kind.to_ne_bytes(), &flags, &[0; 8], body].concat();
    net::send(&socket, &message, SendFlags::empty())?;
    // The acknowledgement is a header and then a negated errno; the rest may be cut off.
    let mut reply = [0; HEADER + 4];
    net::recv(&socket, &mut reply, RecvFlags::empty())?;
    let [.., a, b, c, d] = reply;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        error => Err(Errno::from_raw_os_error(-error)),
    }
}
