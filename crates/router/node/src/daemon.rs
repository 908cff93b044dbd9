//! `RunAsDaemon`: the command returns once the node runs, and the node goes on without a terminal.
//!
//! Forking is unsafe in Rust, so the launcher starts its own program again, with the same
//! arguments. The daemon's standard input is a socket. Over it the launcher sends a torrc that came
//! through a pipe, and the daemon answers whether it has started.

use std::env;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// The environment variable by which the daemon knows that it is one.
const MARK: &str = "PQNTOR_IS_DAEMON";
/// Comes before a piped torrc, which may be empty.
const PIPED: &str = "piped\n";
/// The daemon's answer. Any other is the reason why it could not start.
const STARTED: &str = "started";

/// The daemon's line to the process that waits for it to start.
pub struct Launcher(UnixStream);

/// Starts the daemon, and waits until it runs or has failed.
pub fn launch(piped_torrc: Option<&str>) -> io::Result<()> {
    let (mut channel, daemons_end) = UnixStream::pair()?;
    let mut arguments = env::args_os();
    let mut daemon = Command::new(env::current_exe()?)
        .arg0(arguments.next().unwrap_or_default())
        .args(arguments)
        .env(MARK, "1")
        .stdin(OwnedFd::from(daemons_end))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    if let Some(text) = piped_torrc {
        write!(channel, "{PIPED}{text}")?;
    }
    channel.shutdown(Shutdown::Write)?;
    match io::read_to_string(channel)? {
        answer if answer == STARTED => Ok(()),
        answer => {
            let status = daemon.wait()?;
            let silent = || format!("the daemon ended while it was starting ({status})");
            Err(io::Error::other(if answer.is_empty() { silent() } else { answer }))
        }
    }
}

impl Launcher {
    /// If [`launch`] started this process, leaves the terminal's session and gives the launcher.
    pub fn find() -> io::Result<Option<Self>> {
        if env::var_os(MARK).is_none() {
            return Ok(None);
        }
        rustix::process::setsid()?;
        Ok(Some(Self(io::stdin().as_fd().try_clone_to_owned()?.into())))
    }

    pub fn piped_torrc(&self) -> io::Result<Option<String>> {
        let mut message = String::new();
        (&self.0).read_to_string(&mut message)?;
        Ok(message.strip_prefix(PIPED).map(String::from))
    }

    /// Lets the launcher end. Only the first report reaches it.
    pub fn report(&self, outcome: Result<(), &str>) {
        // A launcher that has been killed is no reason to stop.
        let _ = (&self.0).write_all(outcome.err().unwrap_or(STARTED).as_bytes());
        let _ = self.0.shutdown(Shutdown::Both);
    }
}
