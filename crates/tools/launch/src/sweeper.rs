//! Removes a folder if this process is killed before it can.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// A shell that waits on a pipe. Dropping this tells it to leave the folder alone.
pub struct Sweeper(Child);

/// The pause lets the nodes notice that their owner has gone, and stop writing.
const SCRIPT: &str = r#"read -r _ || { sleep 2; rm -rf -- "$0"; }"#;

impl Sweeper {
    /// `None` on a system without a shell, where a killed process leaves the folder.
    pub fn watch(folder: &Path) -> Option<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).arg(folder).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.spawn().ok().map(Self)
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        let _ = self.0.stdin.take().map(|mut pipe| pipe.write_all(b"\n"));
        let _ = self.0.wait();
    }
}
