//! The API server and the sources of load figures: lists, watches and writes.

mod api;
mod health;
mod listing;
pub mod load;
mod raw;
pub mod version;
pub mod watch;

pub use self::api::{Api, ApiError, ApiOptions, Versioned, is_name};
pub use self::health::Health;
pub use self::listing::list_all;
