//! A company's proxy: it speaks HTTP CONNECT and SOCKS5, and leads every name to one server.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use crate::relay::pump;

pub struct Tunnel {
    pub address: SocketAddr,
    greetings: Arc<Mutex<Vec<String>>>,
}

impl Tunnel {
    pub fn start(server: SocketAddr) -> Tunnel {
        assert!(server.ip().is_loopback(), "{server}");
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port");
        let tunnel = Tunnel {
            address: listener.local_addr().expect("a bound address"),
            greetings: Arc::default(),
        };
        let greetings = Arc::downgrade(&tunnel.greetings);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(greetings) = greetings.upgrade() else {
                    return;
                };
                if let (Ok(greeting), Ok(server)) = (greet(&client), TcpStream::connect(server)) {
                    greetings.lock().push(greeting);
                    pump(&client, &server);
                    pump(&server, &client);
                }
            }
        });
        tunnel
    }

    /// What clients have said since the last call: their logins, and where they wanted to go.
    pub fn take_greetings(&self) -> String {
        std::mem::take(&mut *self.greetings.lock()).join("\n")
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        // The accepting thread ends when it is next woken.
        self.greetings = Arc::default();
        let _ = TcpStream::connect(self.address);
    }
}

fn greet(mut client: &TcpStream) -> io::Result<String> {
    let mut heard = Vec::new();
    // Each message is short, and the client waits for the answer to it.
    let mut listen = |mut client: &TcpStream| {
        let mut message = [0; 1024];
        let length = client.read(&mut message)?;
        heard.extend_from_slice(&message[..length]);
        io::Result::Ok(message[..length].to_vec())
    };
    if let [5, _, methods @ ..] = listen(client)?.as_slice() {
        const PASSWORD: u8 = 2;
        let has_password = methods.contains(&PASSWORD);
        client.write_all(&[5, if has_password { PASSWORD } else { 0 }])?;
        if has_password {
            listen(client)?;
            client.write_all(&[1, 0])?;
        }
        listen(client)?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    } else {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    }
    Ok(String::from_utf8_lossy(&heard).into_owned())
}
