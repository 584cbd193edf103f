//! The lock around the engine.

use std::ops::{Deref, DerefMut};

use parking_lot::{Mutex, MutexGuard};

use crate::engine::Engine;

/// As Rust's own for a panic.
const PANIC_STATUS: i32 = 101;

/// Never held across an await. A panic while it is held ends the process: the engine may be
/// half changed, and a new process builds it afresh from the API server.
pub struct EngineGuard<'a>(MutexGuard<'a, Engine>);

impl<'a> EngineGuard<'a> {
    pub(super) fn new(engine: &'a Mutex<Engine>) -> Self {
        Self(engine.lock())
    }
}

impl Drop for EngineGuard<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            tracing::error!("the engine panicked; exiting, so that its state is built afresh");
            std::process::exit(PANIC_STATUS);
        }
    }
}

impl Deref for EngineGuard<'_> {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.0
    }
}

impl DerefMut for EngineGuard<'_> {
    fn deref_mut(&mut self) -> &mut Engine {
        &mut self.0
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use crate::app::App;
    use crate::config::Config;

    /// Runs itself as a child, in which a task panics under the lock as a request's would.
    #[tokio::test]
    async fn a_panic_in_the_engine_ends_the_process() {
        const AS_CHILD: &str = "PANIC_UNDER_THE_LOCK";
        if std::env::var_os(AS_CHILD).is_some() {
            let app = App::none(Config::load(None).unwrap().into());
            let request = tokio::spawn(async move {
                let _engine = app.engine();
                panic!("a bug");
            });
            assert!(request.await.is_err());
            return;
        }
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.arg("a_panic_in_the_engine_ends_the_process");
        let output = child.env(AS_CHILD, "1").output().unwrap();
        assert_eq!(output.status.code(), Some(super::PANIC_STATUS));
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(!report.contains("test result"), "it went on: {report}");
    }
}
