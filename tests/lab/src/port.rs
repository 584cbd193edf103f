//! Loopback ports that stay free while their server restarts.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::TcpSocket;

use crate::programs::cache_dir;

/// Below the range that the kernel hands out, so that no outgoing connection takes one.
const FIRST: u16 = 20_000;
const COUNT: u16 = 2_000;

/// A port that no other `Port`, in any process of this user, has until it is dropped.
pub struct Port {
    number: u16,
    _lock: File,
}

impl Port {
    pub fn claim() -> Port {
        let locks = cache_dir().join("ports");
        fs::create_dir_all(&locks).expect("a folder for port locks");
        // Another user has other locks, and should seldom try the same port at the same time.
        let start = fastrand::u16(..COUNT);
        (0..COUNT)
            .map(|step| FIRST + (start + step) % COUNT)
            .find_map(|number| {
                let lock = File::create(locks.join(number.to_string())).ok()?;
                lock.try_lock().ok()?;
                // It must not listen: a child that another thread is starting may hold it for a moment.
                let trial = TcpSocket::new_v4().ok()?;
                trial.set_reuseaddr(true).ok()?;
                trial.bind((Ipv4Addr::LOCALHOST, number).into()).ok()?;
                Some(Port {
                    number,
                    _lock: lock,
                })
            })
            .expect("a free loopback port")
    }

    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }
}
