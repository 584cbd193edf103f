//! The HTTP side: routes, wire formats and limits.

mod listener;
mod routes;
mod verbs;
mod wire;

pub use listener::serve;
pub use routes::router;
