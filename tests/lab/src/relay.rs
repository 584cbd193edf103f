//! A TCP relay that plays a Service.

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

/// Passes each new connection to the address that `choose` gives then, or hangs up.
pub struct Relay {
    address: SocketAddr,
    connections: Arc<Mutex<Vec<TcpStream>>>,
}

impl Relay {
    pub fn start(
        address: SocketAddr,
        choose: impl Fn() -> Option<SocketAddr> + Send + 'static,
    ) -> Relay {
        assert!(address.ip().is_loopback(), "{address}");
        let listener = TcpListener::bind(address).expect("the relay's address");
        let relay = Relay {
            address: listener.local_addr().expect("a bound address"),
            connections: Arc::default(),
        };
        let connections = Arc::downgrade(&relay.connections);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(connections) = connections.upgrade() else {
                    return;
                };
                if let Some(Ok(server)) = choose().map(TcpStream::connect) {
                    pump(&client, &server);
                    pump(&server, &client);
                    connections.lock().push(client);
                }
            }
        });
        relay
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Ends the connections so far.
    pub fn cut(&self) {
        for connection in self.connections.lock().drain(..) {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
        // The accepting thread ends when it is next woken.
        self.connections = Arc::default();
        let _ = TcpStream::connect(self.address);
    }
}

pub(crate) fn pump(from: &TcpStream, to: &TcpStream) {
    let [mut from, mut to] = [from, to].map(|end| end.try_clone().expect("a second handle"));
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        let _ = to.shutdown(Shutdown::Both);
    });
}
