//! The HTTP side: routes, wire formats and limits.

pub mod admin;
pub mod body;
mod engine_thread;
mod explain;
mod listener;
mod name_list;
mod pacing;
mod routes;
mod tls;
pub mod verbs;
pub mod webhook;
pub mod wire;

pub use engine_thread::EngineThread;
pub use listener::Listener;
pub use routes::router;
pub use tls::TlsFiles;
