//! The system calls for namespaces and packet sockets that have no safe wrapper.

#![allow(unsafe_code)]

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rustix::mm::{self, MapFlags, ProtFlags};
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, eth};
use rustix::thread::{self, UnshareFlags};

/// Receives the IPv4 frames of every device in a namespace through a shared ring, which unlike a
/// socket buffer needs no privilege to be large. Sends frames out of any of them.
pub struct PacketSocket {
    socket: OwnedFd,
    ring: NonNull<u8>,
    next_slot: usize,
}

const SLOT_BYTES: usize = 2048;
const SLOTS: usize = 4096;
const BLOCK_BYTES: usize = 1 << 16;
// SAFETY: zero is valid for each field, and means no address and no buffer.
const EMPTY_MESSAGE: libc::mmsghdr = unsafe { std::mem::zeroed() };

pub fn unshare_user() -> rustix::io::Result<()> {
    // SAFETY: only `FILES` is hazardous, by splitting the descriptor table between threads.
    unsafe { thread::unshare_unsafe(UnshareFlags::NEWUSER) }
}

/// Moves the calling thread alone into a new network namespace.
pub fn unshare_network() -> rustix::io::Result<()> {
    // SAFETY: as in `unshare_user`.
    unsafe { thread::unshare_unsafe(UnshareFlags::NEWNET) }
}

/// Makes a device send whole, checksummed frames of at most its MTU, as a wire would carry them.
pub fn disable_offloads(device: &str) -> io::Result<()> {
    const SET_TX_CHECKSUM: u32 = 0x17;
    const SET_TSO: u32 = 0x1f;
    const SET_GSO: u32 = 0x24;
    let socket =
        net::socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    for (to, from) in ifr_name[..libc::IFNAMSIZ - 1].iter_mut().zip(device.bytes()) {
        *to = from as libc::c_char;
    }
    for command in [SET_TX_CHECKSUM, SET_TSO, SET_GSO] {
        let mut ethtool_value = [command, 0];
        let ifr_ifru = libc::__c_anonymous_ifr_ifru { ifru_data: (&raw mut ethtool_value).cast() };
        let mut request = libc::ifreq { ifr_name, ifr_ifru };
        // SAFETY: the request, and the `struct ethtool_value` it points to, outlive the call.
        check(unsafe {
            libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request)
        })?;
    }
    Ok(())
}

/// Asks for the shortest time slice, with which Linux 6.12 and later run a waking thread sooner.
pub fn shorten_time_slice() -> io::Result<()> {
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_OTHER as u32,
        sched_flags: 0,
        sched_nice: rustix::process::getpriority_process(None)?,
        sched_priority: 0,
        sched_runtime: 100_000,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: the kernel reads `size` bytes of `attributes`.
    check(unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) } as i64)
}

/// Throws away some of the datagrams that wait at a socket, and says how many.
pub fn discard_datagrams(socket: impl AsFd) -> io::Result<u64> {
    let mut messages = [EMPTY_MESSAGE; 256];
    let (socket, count) = (socket.as_fd().as_raw_fd(), messages.len() as _);
    // SAFETY: the kernel writes only to the `count` messages, which name no buffer.
    let taken = unsafe {
        libc::recvmmsg(
            socket,
            messages.as_mut_ptr(),
            count,
            libc::MSG_DONTWAIT as _,
            ptr::null_mut(),
        )
    };
    match check(taken) {
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
        result => result.map(|()| taken as u64),
    }
}

// SAFETY: the ring is owned by this value and is reached only through `&mut self`.
unsafe impl Send for PacketSocket {}

impl PacketSocket {
    pub fn open() -> io::Result<Self> {
        let (family, flags) = (AddressFamily::PACKET, SocketFlags::CLOEXEC);
        let socket = net::socket_with(family, SocketType::RAW, flags, Some(eth::IP))?;
        let layout = libc::tpacket_req {
            tp_block_size: BLOCK_BYTES as u32,
            tp_block_nr: (SLOTS * SLOT_BYTES / BLOCK_BYTES) as u32,
            tp_frame_size: SLOT_BYTES as u32,
            tp_frame_nr: SLOTS as u32,
        };
        set_option(&socket, libc::PACKET_VERSION, &(libc::tpacket_versions::TPACKET_V2 as i32))?;
        set_option(&socket, libc::PACKET_RX_RING, &layout)?;
        let (length, access) = (SLOTS * SLOT_BYTES, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let ring =
            unsafe { mm::mmap(ptr::null_mut(), length, access, MapFlags::SHARED, &socket, 0) }?;
        let ring = NonNull::new(ring.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self { socket, ring, next_slot: 0 })
    }

    /// Hands `take` the next frame and its arrival on the real-time clock. False if none waits.
    pub fn receive(&mut self, take: impl FnOnce(Duration, &[u8])) -> bool {
        // SAFETY: the slot lies in the mapping and starts with an aligned `tpacket2_hdr`, whose
        // first word says who owns it. The kernel leaves it alone until that word is cleared.
        unsafe {
            let slot = self.ring.add(self.next_slot * SLOT_BYTES);
            let status = AtomicU32::from_ptr(slot.cast().as_ptr());
            if status.load(Ordering::Acquire) & libc::TP_STATUS_USER == 0 {
                return false;
            }
            let header = slot.cast::<libc::tpacket2_hdr>().read();
            let bytes = std::slice::from_raw_parts(slot.as_ptr(), SLOT_BYTES);
            let frame = &bytes[header.tp_mac.into()..][..header.tp_snaplen as usize];
            take(Duration::new(header.tp_sec.into(), header.tp_nsec), frame);
            status.store(libc::TP_STATUS_KERNEL, Ordering::Release);
        }
        self.next_slot = (self.next_slot + 1) % SLOTS;
        true
    }

    /// Sends each frame out of the device with its index, and says how many failed.
    pub fn send<'a>(&self, frames: impl Iterator<Item = (u32, &'a [u8])>) -> u64 {
        let address = |device_index: u32| libc::sockaddr_ll {
            sll_family: libc::AF_PACKET as u16,
            sll_protocol: (libc::ETH_P_IP as u16).to_be(),
            sll_ifindex: device_index as i32,
            sll_hatype: 0,
            sll_pkttype: 0,
            sll_halen: 0,
            sll_addr: [0; 8],
        };
        let mut parts: Vec<_> =
            frames.map(|(device, frame)| (address(device), IoSlice::new(frame))).collect();
        let message = |(address, frame): &mut (libc::sockaddr_ll, IoSlice<'_>)| {
            let mut message = EMPTY_MESSAGE;
            let header = &mut message.msg_hdr;
            header.msg_namelen = size_of_val(address) as u32;
            header.msg_name = ptr::from_mut(address).cast();
            (header.msg_iov, header.msg_iovlen) = (ptr::from_mut(frame).cast(), 1);
            message
        };
        let mut messages: Vec<_> = parts.iter_mut().map(message).collect();
        let (socket, mut rest, mut failed) = (self.socket.as_raw_fd(), &mut messages[..], 0);
        while !rest.is_empty() {
            // SAFETY: the messages point into `parts`, and an `IoSlice` is laid out as an `iovec`.
            let sent = unsafe {
                libc::sendmmsg(socket, rest.as_mut_ptr(), rest.len() as _, libc::MSG_DONTWAIT as _)
            };
            failed += u64::from(sent < 1);
            rest = &mut rest[sent.max(1) as usize..];
        }
        failed
    }

    /// How many frames found the ring full since the last call.
    pub fn take_drops(&self) -> io::Result<u64> {
        let mut stats = libc::tpacket_stats { tp_packets: 0, tp_drops: 0 };
        let (socket, mut length) = (self.socket.as_raw_fd(), size_of_val(&stats) as u32);
        let (level, name) = (libc::SOL_PACKET, libc::PACKET_STATISTICS);
        // SAFETY: the kernel writes at most `length` bytes.
        check(unsafe {
            libc::getsockopt(socket, level, name, (&raw mut stats).cast(), &mut length)
        })?;
        Ok(stats.tp_drops.into())
    }
}

impl AsFd for PacketSocket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for PacketSocket {
    fn drop(&mut self) {
        // SAFETY: this is the mapping made in `open`, and no borrow of it outlives `receive`.
        let _ = unsafe { mm::munmap(self.ring.as_ptr().cast(), SLOTS * SLOT_BYTES) };
    }
}

fn set_option<T>(socket: &OwnedFd, name: i32, value: &T) -> io::Result<()> {
    let (value, length) = (ptr::from_ref(value).cast(), size_of::<T>() as u32);
    // SAFETY: the kernel reads `length` bytes of `value`.
    check(unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_PACKET, name, value, length) })
}

fn check(result: impl Into<i64>) -> io::Result<()> {
    if result.into() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
