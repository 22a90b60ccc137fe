//! Ports that nothing else takes between choosing one and listening on it.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use tokio::net::TcpSocket;

/// A TCP port on loopback. It lies below the ephemeral range, so no outgoing connection gets it, and
/// the UDP socket of the same number keeps other tests away, in any process.
pub struct Port(UdpSocket);

impl Port {
    pub fn reserve() -> Self {
        let try_one = |_| {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, rand::random_range(20_000..30_000)));
            let lock = UdpSocket::bind(address).ok()?;
            // The probe does not listen. A process that another test is starting holds a copy of every open socket
            // for a moment, and a copy of a listener would keep the port from its user.
            let probe = TcpSocket::new_v4().unwrap();
            probe.set_reuseaddr(true).unwrap();
            probe.bind(address).ok()?;
            Some(Self(lock))
        };
        (0..1000).find_map(try_one).expect("a free port on 127.0.0.1")
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }
}
