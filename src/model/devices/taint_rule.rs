//! DeviceTaintRules, which taint devices without a change to their slices.

use super::PoolId;
use crate::model::taint::TaintSpec;
use crate::model::{FieldError, Sym, Taint, api_struct, decode};

api_struct! {
    struct RuleDocument {
        spec: RuleSpec,
    }

    struct RuleSpec {
        device_selector: Option<RuleSelector>,
        taint: TaintSpec,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub struct RuleSelector {
        driver: Option<Sym>,
        pool: Option<Sym>,
        device: Option<Sym>,
        ..unknown
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct TaintRule {
    selector: Option<RuleSelector>,
    pub taint: Taint,
}

impl TaintRule {
    pub(in crate::model) fn from_json(json: &str) -> Result<Self, FieldError> {
        let RuleDocument { spec } = decode(json)?;
        Ok(Self {
            selector: spec.device_selector,
            taint: spec.taint.into(),
        })
    }

    pub fn has_selector(&self) -> bool {
        self.selector.is_some()
    }

    /// False if it narrows its devices in a way that nodesift does not know.
    pub fn is_modelled(&self) -> bool {
        self.selector.iter().all(|it| it.unknown.is_empty())
    }

    pub fn covers_pool(&self, pool: &PoolId) -> bool {
        self.selector.iter().all(|it| {
            it.driver.iter().all(|driver| *driver == pool.driver)
                && it.pool.iter().all(|name| *name == pool.name)
        })
    }

    /// For a device of a pool that it covers.
    pub fn covers_device(&self, name: &Sym) -> bool {
        (self.selector.iter().flat_map(|it| &it.device)).all(|device| device == name)
    }
}
