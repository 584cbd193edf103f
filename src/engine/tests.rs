//! The engine through time.
