//! Whether a watch works.

use std::time::Duration;

use tokio::time::Instant;

use super::ApiError;

/// The API server ends each watch after this long, so even a quiet one is heard from.
pub const WATCH_SECONDS: u32 = 60;
const LONGEST_FAILURE: Duration = Duration::from_secs(30);
const LONGEST_SILENCE: Duration =
    LONGEST_FAILURE.saturating_add(Duration::from_secs(WATCH_SECONDS as u64));
/// A watch may be accepted, and then send an error as its first event.
const PROBATION: Duration = Duration::from_secs(2);

pub struct Health {
    /// Whether the kind has been listed once.
    pub has_listed: bool,
    /// Whether a watch has been accepted once. From then on a lost permission is waited out.
    pub has_watched: bool,
    pub is_listing: bool,
    heard_at: Instant,
    /// The first and the last of a run of errors.
    errors: Option<(Instant, Instant)>,
    /// The same for a list that starts again and again, although its first pages arrive.
    failed_lists: Option<(Instant, Instant)>,
    pub last_error: Option<ApiError>,
    throttled_at: Option<Instant>,
}

impl Health {
    pub fn new(now: Instant) -> Self {
        Self {
            has_listed: false,
            has_watched: false,
            is_listing: true,
            heard_at: now,
            errors: None,
            failed_lists: None,
            last_error: None,
            throttled_at: None,
        }
    }

    /// The API server has accepted a request.
    pub fn note_answer(&mut self, now: Instant) {
        self.errors = self.current_errors(now);
        self.heard_at = now;
    }

    pub fn note_event(&mut self, now: Instant) {
        (self.heard_at, self.errors) = (now, None);
    }

    pub fn note_error(&mut self, now: Instant) {
        let first = self.current_errors(now).map_or(now, |(first, _)| first);
        self.errors = Some((first, now));
        if self.is_listing {
            self.failed_lists.get_or_insert((now, now)).1 = now;
        }
    }

    /// Until the request gets through, the cache falls behind.
    pub fn note_throttle(&mut self, now: Instant) {
        self.throttled_at = Some(now);
        self.note_error(now);
    }

    pub fn is_throttled(&self, now: Instant) -> bool {
        self.throttled_at
            .is_some_and(|at| now < at + LONGEST_SILENCE)
    }

    pub fn note_list_ended(&mut self) {
        (self.is_listing, self.failed_lists, self.last_error) = (false, None, None);
    }

    fn current_errors(&self, now: Instant) -> Option<(Instant, Instant)> {
        self.errors
            .filter(|(_, last)| self.heard_at <= *last || now < self.heard_at + PROBATION)
    }

    /// How long ago the cache was last known to be current.
    pub fn age(&self, now: Instant) -> Duration {
        let errors = self.current_errors(now);
        now - errors.map_or(self.heard_at, |(first, _)| first.min(self.heard_at))
    }

    /// Whether nothing is known against the cache of this kind.
    pub fn is_current(&self, now: Instant) -> bool {
        !self.is_listing && self.current_errors(now).is_none() && !self.is_broken(now)
    }

    pub fn is_broken(&self, now: Instant) -> bool {
        let errors = self.current_errors(now);
        let keep_failing =
            |(first, last)| last > first + LONGEST_FAILURE && now < last + LONGEST_FAILURE;
        self.failed_lists.is_some_and(keep_failing)
            || errors.is_some_and(|(first, _)| now > first + LONGEST_FAILURE)
            || now > self.heard_at + LONGEST_SILENCE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock() -> impl Fn(u64) -> Instant {
        let start = Instant::now();
        move |seconds| start + Duration::from_secs(seconds)
    }

    #[test]
    fn silence_breaks_a_watch_only_once_it_should_have_been_renewed() {
        let at = clock();
        let health = Health::new(at(0));
        assert!(!health.is_broken(at(89)) && health.is_broken(at(91)));
        assert_eq!(health.age(at(50)), Duration::from_secs(50));
    }

    #[test]
    fn a_watch_that_waits_out_a_long_retry_after_is_throttled_and_not_current() {
        let at = clock();
        let mut health = Health::new(at(0));
        health.note_list_ended();
        health.note_throttle(at(5));
        assert!(!health.is_current(at(6)) && health.is_throttled(at(66)));
        health.note_event(at(66));
        assert!(health.is_current(at(66)) && !health.is_throttled(at(100)));
    }

    #[test]
    fn a_list_that_never_gets_past_its_first_page_is_broken() {
        let at = clock();
        let mut health = Health::new(at(0));
        for second in (0..=40).step_by(5) {
            health.note_event(at(second));
            assert_eq!(health.is_broken(at(second)), second > 35, "{second}");
            health.note_error(at(second));
        }
        health.note_event(at(45));
        health.note_list_ended();
        assert!(health.is_current(at(45)));
    }

    #[test]
    fn a_watch_that_is_accepted_and_fails_at_once_is_broken_until_one_lasts() {
        let at = clock();
        let mut health = Health::new(at(0));
        health.note_list_ended();
        for second in (0..=40).step_by(5) {
            health.note_answer(at(second));
            assert_eq!(health.is_broken(at(second)), second > 30, "{second}");
            health.note_error(at(second));
        }
        health.note_answer(at(45));
        assert!(health.is_broken(at(46)) && !health.is_broken(at(48)));
        health.note_error(at(50));
        assert!(!health.is_broken(at(79)) && health.is_broken(at(81)));
    }
}
