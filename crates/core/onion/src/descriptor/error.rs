//! Why a descriptor is refused.

/// A refusal, worded for the log. No variant names the service.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DescriptorError {
    /// The sender's fault, or the service's.
    #[error("the onion service's descriptor is malformed: {0}")]
    Malformed(String),
    /// The sender's fault.
    #[error("the onion service's descriptor is forged or damaged: a signature does not verify")]
    Forged,
    /// An old descriptor, or our clock is ahead.
    #[error("the onion service's descriptor has expired: it is stale, or a clock is wrong")]
    Expired,
    /// The sender's fault.
    #[error("the descriptor is another onion service's, or another time period's")]
    WrongService,
    /// The user's to mend.
    #[error(
        "the onion service admits only authorized clients; \
         put your key for it in ClientOnionAuthDir"
    )]
    KeyMissing,
    /// The user's to mend.
    #[error("the onion service does not accept this client's key; ask its operator to add it")]
    KeyWrong,
    /// Validly signed, so the service is broken or somebody else can sign for it.
    #[error(
        "the onion address does not commit to the post-quantum key in its descriptor: \
         somebody may be impersonating the service"
    )]
    Commitment,
    /// The operator's to mend.
    #[error(
        "the descriptor would be larger than relays accept; \
         use fewer authorized clients or introduction points"
    )]
    TooLarge,
}

impl DescriptorError {
    pub(super) fn malformed(problem: &str) -> Self {
        Self::Malformed(problem.into())
    }
}

impl From<pqntor_directory::Error> for DescriptorError {
    fn from(error: pqntor_directory::Error) -> Self {
        match error {
            pqntor_directory::Error::Malformed(problem) => Self::Malformed(problem),
            other => Self::Malformed(other.to_string()),
        }
    }
}

impl From<pqntor_identity::Error> for DescriptorError {
    fn from(error: pqntor_identity::Error) -> Self {
        match error {
            pqntor_identity::Error::BadSignature(_) => Self::Forged,
            pqntor_identity::Error::Expired { .. } => Self::Expired,
            other => Self::Malformed(other.to_string()),
        }
    }
}
