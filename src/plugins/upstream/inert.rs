//! Plugins that a pasted profile may name, but that have no part in an extender.

use crate::framework::Plugin;

#[derive(Default)]
pub struct Inert;

impl Plugin for Inert {}
