//! Carries TCP connections, and can make them go silent, as a load balancer does when it restarts.

use std::net::SocketAddr;

use tokio::{
    io,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinHandle,
};

use crate::Port;

pub struct Wire {
    port: Port,
    silence: watch::Sender<()>,
    listener: JoinHandle<()>,
}

impl Wire {
    pub async fn to(server: SocketAddr) -> Self {
        let (port, silence) = (Port::reserve(), watch::Sender::new(()));
        let (listener, signal) = (TcpListener::bind(port.address()).await.unwrap(), silence.clone());
        let listener = tokio::spawn(async move {
            while let Ok((caller, _)) = listener.accept().await {
                tokio::spawn(carry(caller, server, signal.subscribe()));
            }
        });
        Self { port, silence, listener }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn silence(&self) {
        self.silence.send_replace(());
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn carry(
    mut caller: TcpStream,
    server: SocketAddr,
    mut silence: watch::Receiver<()>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    caller.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::select! {
        carried = io::copy_bidirectional(&mut caller, &mut server) => return carried.map(|_| ()),
        _ = silence.changed() => {}
    }
    drop(server);
    io::copy(&mut caller, &mut io::sink()).await.map(|_| ())
}
