//! The relay messages of the introduction and the rendezvous (rend-spec-v3, sections 3 and 4).
//!
//! | Message | From, to | Here |
//! |---|---|---|
//! | ESTABLISH_INTRO | service, introduction point | [`EstablishIntro`] |
//! | INTRO_ESTABLISHED | and back | [`IntroEstablished`] |
//! | ESTABLISH_RENDEZVOUS | client, rendezvous point | [`Cookie`] |
//! | RENDEZVOUS_ESTABLISHED | and back | empty |
//! | INTRODUCE1 | client, introduction point | [`Introduce`], around an [`IntroRequest`] |
//! | INTRODUCE_ACK | and back | [`IntroduceAck`] |
//! | INTRODUCE2 | introduction point, service | the same bytes as INTRODUCE1 |
//! | RENDEZVOUS1 | service, rendezvous point | [`Rendezvous1`] |
//! | RENDEZVOUS2 | rendezvous point, client | [`Rendezvous1::handshake`] |

mod error;
mod establish;
mod fields;
mod introduce;
mod rendezvous;

pub use error::MessageError;
pub use establish::{EstablishIntro, IntroEstablished, RateLimit};
pub use introduce::{IntroRequest, Introduce, IntroduceAck};
pub use rendezvous::{Cookie, Rendezvous1};
