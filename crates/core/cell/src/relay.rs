//! Relay messages: what a cell's body holds once its last layer is off.

use rand::Rng;

use crate::{BODY_LEN, Body, Malformed, Reader};

/// What a relay message is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RelayCommand(pub u8);

named_values!(RelayCommand {
    BEGIN = 1,
    DATA = 2,
    END = 3,
    CONNECTED = 4,
    SENDME = 5,
    TRUNCATE = 8,
    TRUNCATED = 9,
    DROP = 10,
    RESOLVE = 11,
    RESOLVED = 12,
    BEGIN_DIR = 13,
    EXTEND2 = 14,
    EXTENDED2 = 15,
    ESTABLISH_INTRO = 32,
    ESTABLISH_RENDEZVOUS = 33,
    INTRODUCE1 = 34,
    INTRODUCE2 = 35,
    RENDEZVOUS1 = 36,
    RENDEZVOUS2 = 37,
    INTRO_ESTABLISHED = 38,
    RENDEZVOUS_ESTABLISHED = 39,
    INTRODUCE_ACK = 40,
    PADDING_NEGOTIATE = 41,
    XOFF = 43,
    XON = 44,
    EXTEND_WIDE = 200,
    EXTENDED_WIDE = 201,
    UPGRADE_OFFER = 202,
    UPGRADE_ANSWER = 203,
    UPGRADE_DONE = 204,
    FRAGMENT = 205,
    FIN = 206,
});

/// The layout of a body, which goes with the cipher of its last layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Command, two zero bytes, stream, four digest bytes, length.
    V0,
    /// Sixteen nonce bytes, command, length, and a stream where the command has one.
    V1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    pub command: RelayCommand,
    /// Zero for a message that concerns the circuit.
    pub stream: u16,
    pub data: &'a [u8],
}

impl RelayCommand {
    /// Whether it concerns a stream. A SENDME may too, but never in [`Format::V1`].
    pub fn has_stream(self) -> bool {
        matches!(
            self,
            Self::BEGIN
                | Self::DATA
                | Self::END
                | Self::CONNECTED
                | Self::RESOLVE
                | Self::RESOLVED
                | Self::BEGIN_DIR
                | Self::XOFF
                | Self::XON
                | Self::FIN
        )
    }

    /// Whether its data begins with a total length, and goes on in FRAGMENT messages.
    pub fn is_fragmented(self) -> bool {
        matches!(
            self,
            Self::EXTEND_WIDE | Self::EXTENDED_WIDE | Self::UPGRADE_OFFER | Self::UPGRADE_ANSWER
        )
    }
}

impl Format {
    /// The most data that one message with this command holds.
    pub fn capacity(self, command: RelayCommand) -> usize {
        BODY_LEN - self.header_len(command)
    }

    fn header_len(self, command: RelayCommand) -> usize {
        match self {
            Self::V0 => 11,
            Self::V1 if command.has_stream() => 21,
            Self::V1 => 19,
        }
    }
}

impl<'a> Message<'a> {
    pub fn parse(format: Format, body: &'a Body) -> Result<Self, Malformed> {
        let number = |at: usize| u16::from_be_bytes([body[at], body[at + 1]]);
        let (command, len, stream) = match format {
            Format::V0 => (RelayCommand(body[0]), number(9), number(3)),
            Format::V1 => {
                let command = RelayCommand(body[16]);
                (command, number(17), if command.has_stream() { number(19) } else { 0 })
            }
        };
        let mut data = Reader::new("relay message", &body[format.header_len(command)..]);
        Ok(Self { command, stream, data: data.take(len.into())? })
    }

    /// Fills a body of zeros. The padding is random after four zero bytes.
    ///
    /// # Panics
    /// If the data exceeds [`Format::capacity`].
    pub fn encode(&self, format: Format, body: &mut Body, rng: &mut impl Rng) {
        let len = (self.data.len() as u16).to_be_bytes();
        let (command_at, len_at, stream_at) = match format {
            Format::V0 => (0, 9, 3),
            Format::V1 => (16, 17, 19),
        };
        body[command_at] = self.command.0;
        body[len_at..][..2].copy_from_slice(&len);
        body[stream_at..][..2].copy_from_slice(&self.stream.to_be_bytes());
        let (data, padding) = body[format.header_len(self.command)..].split_at_mut(self.data.len());
        data.copy_from_slice(self.data);
        if let Some(padding) = padding.get_mut(4..) {
            rng.fill_bytes(padding);
        }
    }
}
