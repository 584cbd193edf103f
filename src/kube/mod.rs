//! The API server and the sources of load figures: lists, watches and writes.

mod api;
mod connection;
mod error;
mod health;
mod lease;
mod listing;
pub mod load;
mod raw;
mod version;
pub mod watch;

pub use self::api::{Api, ApiOptions, Extent, RateToken, Selection, Versioned, is_name};
pub use self::connection::{Connection, Endpoint, Exchange, Target};
pub use self::error::ApiError;
pub use self::health::Health;
pub use self::lease::{LeaseApi, LeaseName};
pub use self::listing::list_all;
pub use self::version::ServerVersion;
