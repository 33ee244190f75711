//! A network of the command's own, in which the gateway's proxy is all that listens.

use nix::sched::{CloneFlags, unshare};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::AsFd;

/// Where the proxy listens, inside the namespace.
pub(super) const PROXY_ADDRESS: &str = "127.0.0.1:3128";
const LOOPBACK_INDEX: u32 = 1;

/// Moves this process into new namespaces, and hands the proxy's listener to `gateway`.
pub(super) fn enter(gateway: impl AsFd) -> io::Result<()> {
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)?;
    std::fs::write("/proc/self/setgroups", "deny")?;
    std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    bring_up_loopback()?;

    let listener = TcpListener::bind(PROXY_ADDRESS)?;
    let descriptors = [listener.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(gateway, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

/// The gateway's side of [`enter`].
pub(super) fn receive_listener(launcher: impl AsFd) -> io::Result<TcpListener> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC;
    rustix::net::recvmsg(launcher, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    Ok(descriptor.ok_or(io::ErrorKind::UnexpectedEof)?.into())
}

/// Does what `ip link set lo up` does. The message is an `nlmsghdr` and an `ifinfomsg`; see rtnetlink(7).
fn bring_up_loopback() -> io::Result<()> {
    let (flags, up) = ((libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16, libc::IFF_UP.to_ne_bytes());
    let header = [&32_u32.to_ne_bytes()[..], &libc::RTM_NEWLINK.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8]];
    let link = [[0; 4], LOOPBACK_INDEX.to_ne_bytes(), up, up];
    let socket = rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    rustix::io::write(&socket, &[header.concat(), link.concat()].concat())?;
    // The reply is a header, and then an error number below zero, or zero for success.
    let mut reply = [0; 20];
    rustix::io::read(&socket, &mut reply)?;
    let [.., a, b, c, d] = reply;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        error => Err(io::Error::from_raw_os_error(-error)),
    }
}
