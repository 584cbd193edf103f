//! How a request to the API server fails.

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{0}")]
    NotSent(String),
    #[error("the API server answered {code}: {message}")]
    Status { code: u16, message: String },
    #[error("no answer from the API server: {0}")]
    NoAnswer(String),
}

impl ApiError {
    pub fn is(&self, wanted: u16) -> bool {
        matches!(self, Self::Status { code, .. } if *code == wanted)
    }

    /// Whether the same request would fail again.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Status { code: 400 | 402..=407 | 409..=422, .. })
    }

    pub(super) fn not_sent(cause: impl ToString) -> Self {
        Self::NotSent(cause.to_string())
    }

    pub(super) fn unreadable(what: &str, error: impl std::fmt::Display) -> Self {
        Self::NoAnswer(format!("cannot read {what}: {error}"))
    }

    pub(super) fn timed_out() -> Self {
        Self::NoAnswer("timed out".to_owned())
    }

    /// For a request that got no status.
    pub(super) fn of_transport(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = || std::iter::successors(Some(error), |error| error.source());
        let never_connected = causes()
            .filter_map(|cause| cause.downcast_ref())
            .any(hyper_util::client::legacy::Error::is_connect);
        let message = causes().last().unwrap_or(error).to_string();
        if never_connected {
            Self::NotSent(format!("cannot reach the API server: {message}"))
        } else {
            Self::NoAnswer(message)
        }
    }
}

impl From<kube::core::Status> for ApiError {
    fn from(kube::core::Status { code, message, .. }: kube::core::Status) -> Self {
        Self::Status { code, message }
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::not_sent(error)
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => (*status).into(),
            kube::Error::Service(error) => error
                .downcast()
                .map_or_else(|other| Self::of_transport(&*other), |own| *own),
            other => Self::of_transport(&other),
        }
    }
}
