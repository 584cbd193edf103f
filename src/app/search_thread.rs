//! Where a search on a copy of the cache runs.

use tokio::task::spawn_blocking;

#[derive(Clone, Copy)]
pub enum SearchThread {
    OfItsOwn,
    /// So that a simulation replays the same.
    #[cfg(test)]
    Current,
}

impl SearchThread {
    /// `None` if the search has panicked.
    pub async fn run<T: Send + 'static>(
        self,
        search: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        match self {
            Self::OfItsOwn => spawn_blocking(search).await.ok(),
            #[cfg(test)]
            Self::Current => Some(search()),
        }
    }
}
