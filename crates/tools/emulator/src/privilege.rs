//! Gains the right to make network namespaces, or explains why this system withholds it.

use std::fs;
use std::path::Path;

use rustix::io::Errno;
use rustix::process::{getegid, geteuid};
use rustix::thread::{self, CapabilitySet};

use crate::{Error, sys};

/// Moves the process into a user namespace of its own, unless it is privileged already.
///
/// It keeps its user id and stays on the host's network. Linux allows this only while the process
/// has a single thread.
pub fn isolate() -> Result<(), Error> {
    let needed = CapabilitySet::SYS_ADMIN | CapabilitySet::NET_ADMIN | CapabilitySet::NET_RAW;
    if thread::capabilities(None).is_ok_and(|sets| sets.effective.contains(needed)) {
        return Ok(());
    }
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let threaded = fs::read_dir("/proc/self/task").is_ok_and(|tasks| tasks.count() > 1);
    sys::unshare_user().map_err(|errno| match errno {
        Errno::INVAL if threaded => Error::Threaded,
        _ => forbidden(errno),
    })?;
    let maps = [
        ("/proc/self/setgroups", "deny".to_owned()),
        ("/proc/self/uid_map", format!("{user} {user} 1")),
        ("/proc/self/gid_map", format!("{group} {group} 1")),
    ];
    maps.iter()
        .try_for_each(|(file, text)| fs::write(file, text))
        .map_err(|_| forbidden(Errno::PERM))
}

/// The likeliest reason, on this system, for a namespace to be refused with `errno`.
pub(crate) fn forbidden(errno: Errno) -> Error {
    let setting = |name: &str| fs::read_to_string(Path::new("/proc/sys").join(name)).ok();
    let in_container = ["/.dockerenv", "/run/.containerenv"].iter().any(|f| Path::new(f).exists());
    let (cause, remedy) = diagnose(errno, in_container, setting);
    Error::Forbidden { cause, remedy }
}

fn diagnose(
    errno: Errno,
    in_container: bool,
    setting: impl Fn(&str) -> Option<String>,
) -> (&'static str, &'static str) {
    let is = |name, value| setting(name).is_some_and(|text| text.trim() == value);
    if errno == Errno::NOSPC {
        (
            "this system's limit on namespaces is zero or used up",
            "run `sudo sysctl user.max_user_namespaces=1000 user.max_net_namespaces=1000`",
        )
    } else if errno == Errno::INVAL {
        ("this kernel was built without them", "use one with CONFIG_USER_NS and CONFIG_NET_NS")
    } else if is("kernel/unprivileged_userns_clone", "0") {
        ("they are switched off for users", "run `sudo sysctl kernel.unprivileged_userns_clone=1`")
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        (
            "AppArmor restricts them, as on Ubuntu 24.04",
            "run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, or give this \
             program an AppArmor profile with the rule `userns,`",
        )
    } else if in_container {
        (
            "this container's profile forbids them",
            "start it with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined`",
        )
    } else {
        (
            "a security policy or a chroot forbids them",
            "run outside the sandbox (for a systemd unit, without RestrictNamespaces), or as root",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_system_gets_its_own_remedy() {
        let remedy = |errno, container, name: &str, value: &str| {
            diagnose(errno, container, |asked| (asked == name).then(|| format!("{value}\n"))).1
        };
        let apparmor = "kernel/apparmor_restrict_unprivileged_userns";
        assert!(remedy(Errno::PERM, false, apparmor, "1").contains("AppArmor profile"));
        assert!(remedy(Errno::PERM, true, apparmor, "0").contains("seccomp=unconfined"));
        assert!(remedy(Errno::NOSPC, true, apparmor, "1").contains("max_user_namespaces"));
        let debian = remedy(Errno::PERM, false, "kernel/unprivileged_userns_clone", "0");
        assert!(debian.contains("unprivileged_userns_clone=1"));
    }
}
