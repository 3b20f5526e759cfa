//! The system calls that only Linux has. Elsewhere they fail, so that the rest of coracle still builds there.

pub(crate) use calls::*;

#[cfg(target_os = "linux")]
mod calls {
    use std::io;
    use std::path::Path;

    use rustix::mount::UnmountFlags;
    use rustix::process::{Signal, set_parent_process_death_signal};
    use rustix::thread::{CapabilitySet, capabilities};

    /// The parent is the thread that started this process.
    pub(crate) fn die_with_parent() -> io::Result<()> {
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    }

    pub(crate) fn unmount(path: &Path) -> io::Result<()> {
        Ok(rustix::mount::unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?)
    }

    /// Root in a container often may not.
    pub(crate) fn may_raise_limits() -> bool {
        capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_RESOURCE))
    }
}

#[cfg(not(target_os = "linux"))]
mod calls {
    use std::io;
    use std::path::Path;

    pub(crate) fn die_with_parent() -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn unmount(_: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn may_raise_limits() -> bool {
        false
    }
}
