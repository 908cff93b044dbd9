//! The kernel's settings for a link's TCP connection.

use std::io;
use std::time::Duration;

use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::net::TcpStream;

use crate::config::Config;

/// It keeps its rate under random loss, where CUBIC all but stops.
const PREFERRED: &str = "bbr";
/// Cells wait in our queues, where a quiet circuit can overtake, rather than in the kernel's.
const MAX_UNSENT: u32 = 16 * 1024;
/// Longer than a handover or a short outage.
const MAX_SILENCE: Duration = Duration::from_secs(120);

/// Refuses a congestion control that the user named and the kernel won't give.
pub(crate) fn check_congestion_control(config: &Config) -> io::Result<()> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    let Err(error) = socket.set_tcp_congestion(name(config).as_bytes()) else { return Ok(()) };
    let message = format!(
        "the kernel refuses TCP congestion control {0} ({error}); run `modprobe tcp_{0}` and add it to \
         net.ipv4.tcp_allowed_congestion_control",
        name(config)
    );
    if config.tcp_congestion_control.is_some() {
        return Err(io::Error::new(error.kind(), message));
    }
    tracing::warn!("lossy links will be slow: {message}");
    Ok(())
}

pub(super) fn tune(tcp: &TcpStream, config: &Config) -> io::Result<()> {
    let socket = SockRef::from(tcp);
    // A refusal was reported at the start.
    let _ = socket.set_tcp_congestion(name(config).as_bytes());
    socket.set_tcp_notsent_lowat(MAX_UNSENT)?;
    socket.set_tcp_user_timeout(Some(MAX_SILENCE))?;
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(MAX_SILENCE / 2).with_interval(MAX_SILENCE / 8),
    )
}

fn name(config: &Config) -> &str {
    config.tcp_congestion_control.as_deref().unwrap_or(PREFERRED)
}
