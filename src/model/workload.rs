//! The selectors of Services and controllers, which give pods their default spread.

use super::{FieldError, Labels, Selector, api_struct, decode};

api_struct! {
    struct ByLabels {
        spec: ByLabelsSpec,
    }

    struct ByLabelsSpec {
        selector: Labels,
    }

    struct BySelector {
        spec: BySelectorSpec,
    }

    struct BySelectorSpec {
        selector: Selector,
    }
}

/// Services and ReplicationControllers.
pub(super) fn label_map_selector(json: &str) -> Result<Selector, FieldError> {
    Ok(Selector::from_labels(
        decode::<ByLabels>(json)?.spec.selector.iter(),
    ))
}

/// ReplicaSets and StatefulSets.
pub(super) fn full_selector(json: &str) -> Result<Selector, FieldError> {
    Ok(decode::<BySelector>(json)?.spec.selector)
}
