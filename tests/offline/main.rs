//! Tests of the `nodesift` program that need no control plane.

mod configuration;
mod protocol;
mod recorded;
mod support;
