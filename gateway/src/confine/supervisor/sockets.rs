//! The command's only network. The kernel runs neither its `socket` nor its `connect`: the supervisor
//! connects to the proxy, and the command receives that connection as its new socket.

use std::io::{self, IoSlice, Write};
use std::mem::MaybeUninit;
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::io::{Errno, FdFlags};
use rustix::net::{
    AddressFamily, SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};

use super::filters::SOCKET_TYPE;
use super::tracee::Tracee;
use crate::confine::job::{PROXY_ADDRESS, ProxyAccess};

const CONNECT_WAIT: Duration = Duration::from_secs(2);
/// The sizes of a `msghdr`, and of a `cmsghdr` with one descriptor.
const HEADER_BYTES: u64 = 56;
const CONTROL_BYTES: u64 = 24;
const MESSAGE_BYTES: u64 = HEADER_BYTES + CONTROL_BYTES;

pub struct Sockets {
    pub proxy: ProxyAccess,
    pub channels: Channels,
}

/// For blocking sockets and for the others. Two threads may get each other's, which is harmless
/// only if they are alike.
pub struct Channels([Channel; 2]);

struct Channel {
    sender: OwnedFd,
    /// Every process of the command has it, under the same number.
    receiver: OwnedFd,
}

impl Channel {
    fn new(lowest_number: RawFd) -> io::Result<Self> {
        let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
        let (sender, receiver) = rustix::net::socketpair(family, kind, SocketFlags::CLOEXEC, None)?;
        let receiver = UnixStream::from(receiver);
        receiver.shutdown(Shutdown::Write)?;
        let receiver = rustix::io::fcntl_dupfd_cloexec(receiver, lowest_number)?;
        rustix::io::fcntl_setfd(&receiver, FdFlags::empty())?;
        Ok(Self { sender, receiver })
    }
}

impl Channels {
    /// They get numbers above the command's own, so that it cannot replace them by mistake.
    pub fn new(max_open_files: u64) -> io::Result<Self> {
        let channel = || Channel::new(max_open_files as RawFd);
        Ok(Self([channel()?, channel()?]))
    }

    pub fn inherited(&self) -> Vec<RawFd> {
        Vec::from_iter(self.0.iter().map(|it| it.receiver.as_raw_fd()))
    }
}

impl Sockets {
    /// For a call of `socket`. Returns the arguments of the `recvmsg` that is to replace it.
    pub fn offer(&self, tracee: &Tracee) -> io::Result<[u64; 3]> {
        let [family, kind, protocol] = [0, 1, 2].map(|index| tracee.int_argument(index));
        if family == libc::AF_INET6 {
            return Err(Errno::AFNOSUPPORT.into());
        }
        let is_tcp =
            kind & SOCKET_TYPE == libc::SOCK_STREAM && [0, libc::IPPROTO_TCP].contains(&protocol);
        if family != libc::AF_INET || !is_tcp {
            return Err(Errno::ACCESS.into());
        }
        let header = tracee.spare_memory(MESSAGE_BYTES);
        let control = header.wrapping_add(HEADER_BYTES);
        tracee.write_words(header, &[0, 0, 0, 0, control, CONTROL_BYTES, 0, 0, 0, 0])?;

        let is_nonblocking = kind & libc::SOCK_NONBLOCK != 0;
        let mut stream = TcpStream::connect_timeout(&self.proxy.address, CONNECT_WAIT)?;
        stream.set_nodelay(true)?;
        stream.write_all(self.proxy.password.as_bytes())?;
        stream.set_nonblocking(is_nonblocking)?;
        let channel = &self.channels.0[usize::from(is_nonblocking)];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (sent, mut message) = ([stream.as_fd()], SendAncillaryBuffer::new(&mut space));
        message.push(SendAncillaryMessage::ScmRights(&sent));
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        rustix::net::sendmsg(&channel.sender, &[IoSlice::new(&[0])], &mut message, flags)?;

        let flags = match kind & libc::SOCK_CLOEXEC {
            0 => libc::MSG_DONTWAIT,
            _ => libc::MSG_DONTWAIT | libc::MSG_CMSG_CLOEXEC,
        };
        Ok([channel.receiver.as_raw_fd() as u64, header, flags as u64])
    }
}

/// At the end of that `recvmsg`: the descriptor that it has received.
pub fn received(tracee: &Tracee) -> io::Result<i32> {
    if tracee.result() < 0 {
        return Err(Errno::NETDOWN.into());
    }
    let control = tracee.argument(1).wrapping_add(HEADER_BYTES);
    match tracee.read_words::<3>(control)? {
        [0, ..] => Err(Errno::MFILE.into()),
        [_, _, descriptor] => Ok(descriptor as i32),
    }
}

/// For a call of `connect`. The socket leads to the proxy whatever this says: an error only tells
/// the program that it has not got what it asked for.
pub fn connect(tracee: &Tracee) -> io::Result<i32> {
    let [start] = tracee.read_words(tracee.argument(1))?;
    let (family, port) = (libc::AF_INET as u16, PROXY_ADDRESS.port());
    let proxy = [
        &family.to_ne_bytes()[..],
        &port.to_be_bytes(),
        &PROXY_ADDRESS.ip().octets(),
    ];
    match start.to_ne_bytes()[..] == proxy.concat() {
        true => Ok(0),
        false => Err(Errno::ACCESS.into()),
    }
}
