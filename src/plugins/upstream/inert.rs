//! Plugins that a pasted profile may name, but that have no part in an extender.

use std::sync::Arc;

use crate::framework::{Args, NoArgs, Plugin};
use crate::plugins::Built;

struct Inert;

pub fn build(args: &Args) -> Built {
    args.parse::<NoArgs>()?;
    Ok(Arc::new(Inert))
}

impl Plugin for Inert {}
