//! Names the computer on which this runs, for the record of a measurement.

use std::fs;

use serde::{Deserialize, Serialize};

/// Saved runs hold one, so its fields are part of their format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub cpu: String,
    pub cores: usize,
    pub arch: String,
    pub kernel: String,
}

impl Machine {
    /// x86 names its processor under `model name`, and ARM boards name themselves under `Model`.
    pub fn this() -> Self {
        let read = |file| fs::read_to_string(file).unwrap_or_default();
        let (arch, info) = (std::env::consts::ARCH, read("/proc/cpuinfo"));
        let mut fields = info.lines().filter_map(|line| line.split_once(':'));
        let named = fields.find(|(key, _)| matches!(key.trim(), "model name" | "Model"));
        Self {
            cpu: named.map_or(arch, |(_, name)| name.trim()).to_owned(),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            arch: arch.to_owned(),
            kernel: read("/proc/sys/kernel/osrelease").trim().to_owned(),
        }
    }
}
