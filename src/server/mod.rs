//! The HTTP side: routes, wire formats and limits.

pub mod admin;
pub mod body;
mod explain;
mod listener;
mod routes;
mod tls;
pub mod verbs;
pub mod webhook;
mod wire;

pub use listener::Listener;
pub use routes::router;
pub use tls::TlsFiles;
