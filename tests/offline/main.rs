//! Tests of the `nodesift` program that need no control plane.

mod architecture;
mod chart;
mod checks;
mod claims;
mod configuration;
mod limits;
mod manual;
mod policies;
mod policy_examples;
mod protocol;
mod recorded;
mod release;
mod scheduler_config;
mod schema;
mod support;
mod tools;
mod versions;
