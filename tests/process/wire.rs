//! The protocol, for tests that play one side of it.

use std::io::{Read, Write};
#[cfg(target_os = "android")]
use std::os::android::net::SocketAddrExt;
#[cfg(target_os = "linux")]
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::{env, fs};

use crate::worker::{self, Role};

pub const ENCODING: &str = "binary-json-2";
pub const PARENT_KEY: [u8; 32] = [b'p'; 32];

pub const STR: u8 = 0xf9;
pub const BYTES: u8 = 0xfa;
pub const SEQ: u8 = 0xfb;
pub const MAP: u8 = 0xfc;
pub const END: u8 = 0xfd;

/// The start of a reply that claims to be `length` bytes long.
pub fn header(length: u64) -> Vec<u8> {
    [&[0xf7, b'M', 1, 1][..], &length.to_le_bytes()].concat()
}

/// A short string.
pub fn text(text: &str) -> Vec<u8> {
    [&[STR, text.len() as u8], text.as_bytes()].concat()
}

fn address(name: &str) -> SocketAddr {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    return SocketAddr::from_abstract_name(name).unwrap();
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    SocketAddr::from_pathname(format!("/tmp/{name}")).unwrap()
}

fn term(index: usize) -> String {
    let terms = env::var("MILLPOND_WORKER").unwrap();
    terms.split(' ').nth(index).unwrap().into()
}

/// Connects to the pool that started this process.
pub fn connect() -> UnixStream {
    UnixStream::connect_addr(&address(&term(3))).unwrap()
}

/// The channel and the lifeline.
pub fn connect_as_worker() -> [UnixStream; 2] {
    [(); 2].map(|()| {
        let mut socket = connect();
        socket.write_all(term(4).as_bytes()).unwrap();
        socket
    })
}

/// Has accepted a worker, and not yet sent its own key.
pub struct FakeParent {
    pub worker: Child,
    pub channel: UnixStream,
    _lifeline: UnixStream,
}

impl FakeParent {
    pub fn start(encoding: &str, has_own_group: bool) -> Self {
        let name = format!("millpond-test-{:x}", fastrand::u128(..));
        let listener = UnixListener::bind_addr(&address(&name)).unwrap();
        let key = String::from_utf8_lossy(&PARENT_KEY);
        let terms = format!("{encoding} 1000 {has_own_group} {name} w {key}");
        let mut command = worker::command(&Role::Serve);
        command.env("MILLPOND_WORKER", terms).stderr(Stdio::piped());
        let worker = command.process_group(0).spawn().unwrap();
        let [channel, _lifeline] = [(); 2].map(|()| {
            let (mut socket, _) = listener.accept().unwrap();
            socket.read_exact(&mut [0]).unwrap();
            socket
        });
        address(&name).as_pathname().map(fs::remove_file);
        Self {
            worker,
            channel,
            _lifeline,
        }
    }
}
