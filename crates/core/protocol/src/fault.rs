//! Why a circuit can't go on, and whose fault that is.

use pqntor_cell::Malformed;
use pqntor_cell::create::DestroyReason;

/// After any of these the circuit must be closed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("a relay closed the circuit ({0})")]
    Destroyed(DestroyReason),
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    Handshake(#[from] pqntor_handshake::Error),
    #[error("protocol violation: {0}")]
    Misbehaved(#[from] Misbehaviour),
    #[error("{0} did not come in time")]
    Overdue(Owed),
    #[error(transparent)]
    Misused(#[from] Misuse),
}

/// Something well formed that a peer had no right to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misbehaviour {
    #[error("an unexpected kind of cell")]
    UnexpectedCell,
    #[error("a cell that no hop sealed")]
    UnsealedCell,
    #[error("a cell that is not recognised, and has no next hop")]
    CellForNobody,
    #[error("a message from a hop that is not the last")]
    MessageFromEarlierHop,
    #[error("an unexpected relay message")]
    UnexpectedMessage,
    #[error("too many RELAY_EARLY cells")]
    TooManyRelayEarly,
    #[error("an EXTEND outside RELAY_EARLY")]
    ExtendOutsideRelayEarly,
    #[error("a second EXTEND")]
    SecondExtend,
    #[error("a request for onion services on a circuit that leads on, or has made one")]
    OnionRequestOutOfPlace,
    #[error("a reply too long to pass back")]
    ReplyTooLong,
    #[error("a one-pass reply that was not asked for")]
    UnaskedOnePassReply,
    #[error("congestion control was not agreed as it must be")]
    UnsoundCongestionControl,
    #[error("the relay did not acknowledge the upgrade")]
    UpgradeNotAcknowledged,
    #[error("the client did not answer the upgrade")]
    UpgradeNotAnswered,
    #[error("the last hop did not confirm the upgrade")]
    UpgradeNotConfirmed,
    #[error("the service's half of the rendezvous handshake is wrong")]
    RendezvousNotProven,
    #[error("a message in the middle of an upgrade")]
    MessageDuringUpgrade,
    #[error("a fragment out of place")]
    FragmentOutOfPlace,
    #[error("a message between fragments")]
    MessageBetweenFragments,
    #[error("a new stream out of place")]
    NewStreamOutOfPlace,
    #[error("a stream's message without a stream")]
    MissingStreamId,
    #[error("a message for no stream")]
    UnknownStream,
    #[error("a stream's message out of place")]
    StreamMessageOutOfPlace,
    #[error("a stream's flow control out of place")]
    FlowControlOutOfPlace,
    #[error("DATA on a stream that is not open")]
    DataOnClosedStream,
    #[error("more DATA than flow control allows")]
    TooMuchData,
    #[error("a SENDME for no data")]
    UnearnedSendme,
    #[error("a SENDME with the wrong tag")]
    WrongSendmeTag,
    #[error("a SENDME of a version that is not accepted")]
    SendmeVersion,
    #[error("padding that was not asked for")]
    Padding,
    #[error("DATA with no data")]
    EmptyData,
}

/// Something that the protocol obliges a peer to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Owed {
    #[error("the next step of a handshake")]
    Handshake,
    #[error("the rest of a message")]
    Fragment,
    #[error("the onion service that a visitor waited for")]
    Service,
    #[error("the answer to a new stream")]
    StreamAnswer,
    #[error("the acknowledgement of sent data")]
    Sendme,
}

/// Something that the circuit's own node asked for, and that can't be done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misuse {
    #[error("a circuit that has carried streams can't be extended")]
    ExtendAfterStreams,
    #[error("an upgrade to a classical suite")]
    ClassicalUpgrade,
    #[error("this path or suite can't be built in one pass")]
    UnfitForOnePass,
    #[error("the circuit is still gaining a hop")]
    StillBuilding,
    #[error("the circuit has no such hop")]
    NoSuchHop,
    #[error("the message does not fit in a cell")]
    MessageTooLong,
    #[error("the circuit is not waiting for that")]
    OutOfTurn,
}
