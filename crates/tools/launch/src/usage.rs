//! What the kernel says that a node's process has used.

use std::fs;
use std::io::{self, ErrorKind};

use crate::error::Trying;
use crate::{Error, Node};

#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// User and system time, of all its threads.
    pub cpu_seconds: f64,
    pub resident_mb: f64,
    pub peak_resident_mb: f64,
    pub descriptors: usize,
}

impl Node {
    pub fn usage(&self) -> Result<Usage, Error> {
        let usage = self.pid.ok_or(ErrorKind::NotFound.into()).and_then(read);
        usage.trying(|| format!("read the resource usage of {}", self.name))
    }
}

fn read(pid: u32) -> io::Result<Usage> {
    let number = |text: Option<&str>| {
        text.and_then(|text| text.parse::<f64>().ok())
            .ok_or(io::Error::from(ErrorKind::InvalidData))
    };
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let mut times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11);
    let ticks = number(times.next())? + number(times.next())?;
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let megabytes = |name| {
        number(status.split_whitespace().skip_while(|word| *word != name).nth(1))
            .map(|kib| kib * 1024.0 / 1e6)
    };
    Ok(Usage {
        cpu_seconds: ticks / rustix::param::clock_ticks_per_second() as f64,
        resident_mb: megabytes("VmRSS:")?,
        peak_resident_mb: megabytes("VmHWM:")?,
        descriptors: fs::read_dir(format!("/proc/{pid}/fd"))?.count(),
    })
}
