//! Ports that nothing else takes between choosing one and listening on it.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};

/// A TCP port on loopback. It lies below the ephemeral range, so no outgoing connection gets it, and
/// the UDP socket of the same number keeps other tests away, in any process.
pub struct Port(UdpSocket);

impl Port {
    pub fn reserve() -> Self {
        let try_one = |_| {
            let address = (Ipv4Addr::LOCALHOST, rand::random_range(20_000..30_000));
            let lock = UdpSocket::bind(address).ok()?;
            TcpListener::bind(address).ok().map(|_| Self(lock))
        };
        (0..1000).find_map(try_one).expect("a free port on 127.0.0.1")
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }
}
