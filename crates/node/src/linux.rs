//! The system calls that only Linux has. Elsewhere they fail, so that the rest of coracle still builds there.

pub(crate) use calls::*;

#[cfg(target_os = "linux")]
mod calls {
    use std::io;
    use std::os::fd::OwnedFd;
    use std::path::Path;

    use rustix::mount::UnmountFlags;
    use rustix::net::netlink::{NETFILTER, SocketAddrNetlink};
    use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, socket_with};
    use rustix::process::{Signal, set_parent_process_death_signal};
    use rustix::thread::{CapabilitySet, capabilities};

    /// The parent is the thread that started this process.
    pub(crate) fn die_with_parent() -> io::Result<()> {
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    }

    pub(crate) fn unmount(path: &Path) -> io::Result<()> {
        Ok(rustix::mount::unmount(path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?)
    }

    /// A socket that does not block, and gets messages whenever anyone changes nftables.
    pub(crate) fn follow_nftables() -> io::Result<OwnedFd> {
        const NFNLGRP_NFTABLES: u32 = 7;
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, Some(NETFILTER))?;
        bind(&socket, &SocketAddrNetlink::new(0, 1 << (NFNLGRP_NFTABLES - 1)))?;
        Ok(socket)
    }

    /// Root in a container often may not.
    pub(crate) fn may_raise_limits() -> bool {
        capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_RESOURCE))
    }
}

#[cfg(not(target_os = "linux"))]
mod calls {
    use std::io;
    use std::os::fd::OwnedFd;
    use std::path::Path;

    pub(crate) fn die_with_parent() -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn unmount(_: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn follow_nftables() -> io::Result<OwnedFd> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn may_raise_limits() -> bool {
        false
    }
}
