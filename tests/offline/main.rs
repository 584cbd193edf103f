//! Tests of the `nodesift` program that need no control plane.

mod claims;
mod configuration;
mod policies;
mod policy_examples;
mod protocol;
mod recorded;
mod scheduler_config;
mod support;
mod versions;
