//! Tests of the `nodesift` program that need no control plane.

mod recorded;
mod support;
