//! The brake on a pod that kube-scheduler retries without a pause.

use std::time::Duration;

use jiff::Timestamp;

/// Rejections in an unchanged cluster that are answered as usual before the brake applies.
const FREE_SPINS: u32 = 3;
/// A longer pause than kube-scheduler's longest backoff ends a spin.
const SPIN_PAUSE: Duration = Duration::from_secs(15);
/// A braked pod gets a usual answer this often, so that it shows as Unschedulable to others.
const BRAKE_LIFTS_EVERY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Brake {
    generation: u64,
    count: u32,
    heard_at: Timestamp,
    answered_at: Timestamp,
    is_spinning: bool,
}

impl Brake {
    pub fn note_rejection(&mut self, generation: u64, now: Timestamp) {
        if self.generation != generation || now > self.heard_at + SPIN_PAUSE {
            *self = Self {
                generation,
                answered_at: now,
                ..Self::default()
            };
        }
        (self.count, self.heard_at) = (self.count.saturating_add(1), now);
        self.is_spinning = self.count > FREE_SPINS && now < self.answered_at + BRAKE_LIFTS_EVERY;
        if !self.is_spinning {
            self.answered_at = now;
        }
    }

    pub fn is_spinning(&self) -> bool {
        self.is_spinning
    }
}
