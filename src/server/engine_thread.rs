//! The thread on which all work with the engine runs. Probes and the Lease stay off it.

use tokio::runtime::Handle;

#[derive(Clone)]
pub struct EngineThread(pub Handle);

impl EngineThread {
    /// Runs `work` there. A caller on another thread is free meanwhile.
    pub async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        if Handle::current().id() == self.0.id() {
            return work.await;
        }
        let ended = self.0.spawn(work).await;
        match ended.map_err(|error| error.try_into_panic()) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The process is ending.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}
