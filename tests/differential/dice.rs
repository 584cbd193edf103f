//! Seeded choices. They take `&self`, so that they nest inside `json!`.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use serde_json::Value;

pub struct Dice(RefCell<fastrand::Rng>);

impl Dice {
    pub fn new(seed: u64) -> Dice {
        Dice(RefCell::new(fastrand::Rng::with_seed(seed)))
    }

    pub fn number(&self, range: RangeInclusive<usize>) -> usize {
        // Through u32, so that a seed draws the same case on every platform.
        self.0
            .borrow_mut()
            .u32(*range.start() as u32..=*range.end() as u32) as usize
    }

    pub fn chance(&self, percent: usize) -> bool {
        self.number(1..=100) <= percent
    }

    pub fn pick<T: Clone>(&self, options: &[T]) -> T {
        options[self.number(0..=options.len() - 1)].clone()
    }

    /// Some distinct options, in any order.
    pub fn some<T: Clone>(&self, count: RangeInclusive<usize>, options: &[T]) -> Vec<T> {
        let mut left = options.to_vec();
        (0..self.number(count))
            .map(|_| left.swap_remove(self.number(0..=left.len() - 1)))
            .collect()
    }

    pub fn shuffled<T: Clone>(&self, options: &[T]) -> Vec<T> {
        self.some(options.len()..=options.len(), options)
    }

    /// A field's value, or null, which leaves the field out.
    pub fn maybe(&self, percent: usize, value: impl Into<Value>) -> Value {
        if self.chance(percent) {
            value.into()
        } else {
            Value::Null
        }
    }

    pub fn list(&self, count: RangeInclusive<usize>, item: impl FnMut(usize) -> Value) -> Value {
        (0..self.number(count)).map(item).collect()
    }
}

/// Removes the fields that [`Dice::maybe`] left null.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
