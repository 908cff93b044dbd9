//! A client of the control port, ours or stock tor's.
//!
//! The protocol is lines of text. Each command gets one reply, in order, whose lines start with a
//! status code as in SMTP: `250-` has more to come, `250+` opens a block that a lone `.` closes, and
//! `250 ` is the last. Events, with the code 650, arrive between replies at any time.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::net::SocketAddr;

use pqntor_control::{CircuitReport, Cookie, HealthReport, ServiceReport, VisitReport};
use pqntor_torrc::{quote, unquote};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::error::Trying;
use crate::{Error, Host};

const MAX_REPLY_BYTES: usize = 64 << 20;
/// Beyond this many unread events, the oldest are forgotten.
const MAX_EVENTS: usize = 10_000;
const EVENT: u16 = 650;

/// An authenticated connection. Any call may be cancelled once its command has been sent.
pub struct Controller {
    stream: BufReader<TcpStream>,
    /// What has arrived of the next reply.
    partial: PartialReply,
    /// Commands whose replies have yet to arrive.
    unanswered: usize,
    /// The kinds of event asked for. SETEVENTS replaces the whole set, so it is kept here.
    subscribed: Vec<String>,
    /// Those that have arrived and are unread, oldest first.
    events: VecDeque<String>,
}

/// How far a node has come in starting: fetching the list of relays, and building a first circuit.
#[derive(Clone, Debug)]
pub struct Bootstrap {
    /// At 100 it can carry traffic.
    pub percent: u8,
    /// What it is doing, or what holds it up.
    pub summary: String,
}

/// A whole reply or event.
struct Reply {
    code: u16,
    /// Without their status codes.
    lines: Vec<String>,
}

/// Kept outside any future, so that a cancelled call loses no bytes.
#[derive(Default)]
struct PartialReply {
    /// The bytes since the last line break.
    row: Vec<u8>,
    lines: Vec<String>,
    /// Whether a `+` line has opened a block that no `.` has closed yet.
    in_data: bool,
    /// The length of the finished rows, which counts towards [`MAX_REPLY_BYTES`].
    bytes: usize,
}

impl Controller {
    /// Connects, and authenticates with the cookie file that the node names.
    pub async fn connect(host: &Host, address: SocketAddr) -> Result<Self, Error> {
        Self::authenticate(host.connect(address).await?, None).await
    }

    /// Authenticates with the password if there is one, and otherwise as the node asks.
    pub async fn authenticate(stream: TcpStream, password: Option<&str>) -> Result<Self, Error> {
        let mut controller = Self {
            stream: BufReader::new(stream),
            partial: PartialReply::default(),
            unanswered: 0,
            subscribed: Vec::new(),
            events: VecDeque::new(),
        };
        let info = controller.command("PROTOCOLINFO 1").await?.join(" ");
        let offers = |method| field(&info, "METHODS").is_some_and(|all| all.contains(method));
        let proof = match password {
            Some(password) => hex::encode(password),
            None if offers("NULL") => String::new(),
            None if offers("SAFECOOKIE") => controller.prove_cookie(&info).await?,
            None => return Err(Error::NeedsPassword),
        };
        controller.command(&format!("AUTHENTICATE {proof}")).await?;
        Ok(controller)
    }

    /// Sends one line, and returns the reply's lines without their status codes.
    pub async fn command(&mut self, line: &str) -> Result<Vec<String>, Error> {
        if line.contains(['\r', '\n']) {
            return Err(Error::Invalid("a control command is a single line".into()));
        }
        let line = format!("{line}\r\n");
        self.stream.write_all(line.as_bytes()).await.trying(|| "send a control command".into())?;
        self.unanswered += 1;
        loop {
            match self.receive().await? {
                Some(Reply { code: 200..300, lines }) => return Ok(lines),
                Some(Reply { code, lines }) => {
                    return Err(Error::Refused { code, message: lines.join(" ") });
                }
                None => {}
            }
        }
    }

    /// The value of one GETINFO key, such as `version`.
    pub async fn get_info(&mut self, key: &str) -> Result<String, Error> {
        let lines = self.command(&format!("GETINFO {key}")).await?;
        let value = lines.iter().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        Ok(value.ok_or_else(not_a_control_port)?.trim_start_matches('\n').into())
    }

    /// Changes all of these options, or none.
    pub async fn set_conf(&mut self, options: &[(&str, &str)]) -> Result<(), Error> {
        let pairs = options.iter().map(|(name, value)| format!(" {name}={}", quote(value)));
        self.command(&format!("SETCONF{}", pairs.collect::<String>())).await.map(drop)
    }

    /// Asks for these kinds of event too.
    pub async fn subscribe(&mut self, kinds: &[&str]) -> Result<(), Error> {
        let mut all = self.subscribed.clone();
        all.extend(kinds.iter().map(|&kind| kind.to_owned()));
        all.sort();
        all.dedup();
        if all != self.subscribed {
            self.command(&format!("SETEVENTS {}", all.join(" "))).await?;
            self.subscribed = all;
        }
        Ok(())
    }

    /// The next event, such as `CIRC 7 BUILT …`.
    pub async fn event(&mut self) -> Result<String, Error> {
        loop {
            match self.events.pop_front() {
                Some(event) => return Ok(event),
                None => drop(self.receive().await?),
            }
        }
    }

    /// Builds a circuit through these relays, or on a path of the client's choosing if there are
    /// none, and returns its number. Other events that come meanwhile are dropped.
    pub async fn build_circuit(&mut self, path: &[&str]) -> Result<u64, Error> {
        self.watch_circuit(path, || ()).await
    }

    /// As [`Self::build_circuit`], and calls `extended` as each hop opens.
    pub async fn watch_circuit(
        &mut self,
        path: &[&str],
        mut extended: impl FnMut(),
    ) -> Result<u64, Error> {
        self.subscribe(&["CIRC"]).await?;
        let reply = self.command(format!("EXTENDCIRCUIT 0 {}", path.join(",")).trim_end()).await?;
        let id = reply.iter().find_map(|line| line.strip_prefix("EXTENDED ")?.parse().ok());
        let id: u64 = id.ok_or_else(not_a_control_port)?;
        let prefix = format!("CIRC {id} ");
        loop {
            let event = self.event().await?;
            match event.strip_prefix(&prefix).and_then(|rest| rest.split(' ').next()) {
                Some("EXTENDED") => extended(),
                Some("BUILT") => return Ok(id),
                Some("FAILED" | "CLOSED") => {
                    let reasons = ["PQ_CAUSE", "REMOTE_REASON", "REASON"];
                    let reason = reasons.iter().find_map(|name| field(&event, name));
                    return Err(Error::Circuit(reason.unwrap_or(event)));
                }
                _ => {}
            }
        }
    }

    pub async fn close_circuit(&mut self, id: u64) -> Result<(), Error> {
        self.command(&format!("CLOSECIRCUIT {id}")).await.map(drop)
    }

    /// Keeps new streams off the circuits that have been used.
    pub async fn new_identity(&mut self) -> Result<(), Error> {
        self.command("SIGNAL NEWNYM").await.map(drop)
    }

    /// Each circuit with its hops. Stock tor refuses this, with the code 552.
    pub async fn circuits(&mut self) -> Result<Vec<CircuitReport>, Error> {
        self.get_json("pq/circuits").await
    }

    /// The onion services that the node hosts. Stock tor and the first release refuse this.
    pub async fn services(&mut self) -> Result<Vec<ServiceReport>, Error> {
        self.get_json("pq/services").await
    }

    /// How the latest request for a name under `.onion` ended.
    pub async fn visit(&mut self, name: &str) -> Result<VisitReport, Error> {
        self.get_json(&format!("pq/onion/{name}")).await
    }

    /// The node's running totals, such as its cells and handshakes. Stock tor refuses this.
    pub async fn counters(&mut self) -> Result<serde_json::Value, Error> {
        self.get_json("pq/counters").await
    }

    /// Asks how far the node has come in starting.
    pub async fn bootstrap(&mut self) -> Result<Bootstrap, Error> {
        let phase = self.get_info("status/bootstrap-phase").await?;
        let progress = field(&phase, "PROGRESS").and_then(|percent| percent.parse().ok());
        let summary = field(&phase, "WARNING").or_else(|| field(&phase, "SUMMARY"));
        let (percent, summary) = progress.zip(summary).ok_or_else(not_a_control_port)?;
        Ok(Bootstrap { percent, summary })
    }

    /// Whether the node can do its job now, and if not, why. Stock tor may refuse this.
    pub async fn health(&mut self) -> Result<HealthReport, Error> {
        match self.get_json("pq/health").await {
            Err(Error::Refused { code: 552, .. }) => self.guess_health().await,
            report => report,
        }
    }

    /// The first release lacks `pq/health`. But its client keeps a circuit open whenever it can.
    async fn guess_health(&mut self) -> Result<HealthReport, Error> {
        let Bootstrap { percent, summary } = self.bootstrap().await?;
        if percent < 100 {
            return Ok(Err(summary).into());
        }
        let is_client = !self.get_info("net/listeners/socks").await?.is_empty();
        let option = self.command("GETCONF __DisablePredictedCircuits").await?;
        let builds_ahead = is_client && !option.iter().any(|line| line.ends_with("=1"));
        if builds_ahead && !self.circuits().await?.iter().any(|it| it.status == "BUILT") {
            return Ok(Err("no circuit is open; the node's log may say why".into()).into());
        }
        Ok(Ok(()).into())
    }

    async fn get_json<T: DeserializeOwned>(&mut self, key: &str) -> Result<T, Error> {
        serde_json::from_str(&self.get_info(key).await?)
            .map_err(|error| Error::Peer(format!("cannot read the node's {key}: {error}")))
    }

    /// Safe-cookie authentication, in which a false node learns nothing of the file it names.
    async fn prove_cookie(&mut self, info: &str) -> Result<String, Error> {
        let path = field(info, "COOKIEFILE").ok_or_else(not_a_control_port)?;
        let mut cookie = Cookie([0; 32]);
        File::open(&path)
            .and_then(|mut file| file.read_exact(&mut cookie.0))
            .trying(|| format!("read the control cookie {path}"))?;
        let ours: [u8; 32] = rand::random();
        let challenge = format!("AUTHCHALLENGE SAFECOOKIE {}", hex::encode(ours));
        let reply = self.command(&challenge).await?.join(" ");
        let bytes = |name| hex::decode(field(&reply, name)?).ok();
        let (hash, theirs) =
            bytes("SERVERHASH").zip(bytes("SERVERNONCE")).ok_or_else(not_a_control_port)?;
        let proofs = cookie.proofs(&ours, &theirs);
        if hash != proofs.node {
            return Err(Error::Peer(format!("the node does not know the cookie in {path}")));
        }
        Ok(hex::encode(proofs.controller))
    }

    /// Reads one message, and returns it if it answers the latest command.
    async fn receive(&mut self) -> Result<Option<Reply>, Error> {
        let (code, lines) = loop {
            let room = MAX_REPLY_BYTES.saturating_sub(self.partial.bytes + self.partial.row.len());
            let mut limited = (&mut self.stream).take(room as u64);
            let read = limited.read_until(b'\n', &mut self.partial.row).await;
            if read.trying(|| "read from the control port".into())? == 0 {
                return Err(Error::Peer("the control connection has ended".into()));
            }
            if let Some(code) = self.partial.take_row()? {
                break (code, std::mem::take(&mut self.partial).lines);
            }
        };
        if code == EVENT {
            if self.events.len() == MAX_EVENTS {
                self.events.pop_front();
            }
            self.events.push_back(lines.join("\n"));
            return Ok(None);
        }
        self.unanswered = self.unanswered.checked_sub(1).ok_or_else(not_a_control_port)?;
        Ok((self.unanswered == 0).then_some(Reply { code, lines }))
    }
}

impl PartialReply {
    /// Files the row that has just arrived, and returns the status code if it was the last.
    fn take_row(&mut self) -> Result<Option<u16>, Error> {
        let row = std::mem::take(&mut self.row);
        self.bytes += row.len();
        let row = String::from_utf8_lossy(&row);
        let row = row.trim_end_matches(['\r', '\n']);
        if let (true, Some(line)) = (self.in_data, self.lines.last_mut()) {
            self.in_data = row != ".";
            if self.in_data {
                line.extend(["\n", row.strip_prefix('.').unwrap_or(row)]);
            }
            return Ok(None);
        }
        let code =
            row.get(..3).and_then(|code| code.parse().ok()).ok_or_else(not_a_control_port)?;
        self.lines.push(row.get(4..).ok_or_else(not_a_control_port)?.into());
        self.in_data = row[3..].starts_with('+');
        Ok(row[3..].starts_with(' ').then_some(code))
    }
}

/// The value of `NAME=value` or `NAME="value"` in a line.
fn field(line: &str, name: &str) -> Option<String> {
    let (_, value) = line.split_once(&format!(" {name}="))?;
    match unquote(value) {
        Some((bytes, _)) => String::from_utf8(bytes).ok(),
        None => value.split(' ').next().map(String::from),
    }
}

fn not_a_control_port() -> Error {
    Error::Peer("the answer is not that of a control port".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A controller whose node, once it has let the controller in, says `script`.
    async fn scripted(script: &str) -> (Controller, TcpStream) {
        let host = Host::loopback();
        let listener = host.listen((host.address(), 0).into()).unwrap();
        let stream = host.connect(listener.local_addr().unwrap()).await.unwrap();
        let (mut node, _) = listener.accept().await.unwrap();
        let script = format!("250-AUTH METHODS=NULL\r\n250 OK\r\n250 OK\r\n{script}");
        node.write_all(script.as_bytes()).await.unwrap();
        (Controller::authenticate(stream, None).await.unwrap(), node)
    }

    #[tokio::test]
    async fn keeps_events_apart_from_replies() {
        let (mut controller, _node) =
            scripted("650 BW 1 2\r\n250+a=\r\n..b\r\n250 c\r\n.\r\n250 OK\r\n552 No\r\n").await;
        assert_eq!(controller.get_info("a").await.unwrap(), ".b\n250 c");
        assert!(matches!(controller.get_info("x").await, Err(Error::Refused { code: 552, .. })));
        assert_eq!(controller.event().await.unwrap(), "BW 1 2");
    }

    #[tokio::test]
    async fn a_cancelled_command_leaves_no_stale_reply() {
        let (mut controller, mut node) = scripted("250-a=ol").await;
        let patience = std::time::Duration::from_millis(10);
        tokio::time::timeout(patience, controller.get_info("a")).await.unwrap_err();
        node.write_all(b"d\r\n250 OK\r\n250-a=new\r\n250 OK\r\n").await.unwrap();
        assert_eq!(controller.get_info("a").await.unwrap(), "new");
    }

    #[tokio::test]
    async fn the_health_of_a_node_that_reports_none_is_told_from_its_circuits() {
        let reason = async |socks: &str, circuits: &str| {
            let script = format!(
                "552 Unrecognized key\r\n\
                 250 status/bootstrap-phase=NOTICE PROGRESS=100 SUMMARY=Done\r\n\
                 250 net/listeners/socks={socks}\r\n250 __DisablePredictedCircuits=0\r\n\
                 250 pq/circuits=[{circuits}]\r\n"
            );
            scripted(&script).await.0.health().await.unwrap().reason
        };
        let built = r#"{"id":1,"status":"BUILT","purpose":"GENERAL","streams":0,"hops":[]}"#;
        assert_eq!(reason("127.0.0.1:9050", built).await, None);
        assert!(reason("127.0.0.1:9050", "").await.unwrap().starts_with("no circuit is open"));
        assert_eq!(reason("", "").await, None, "a relay needs none");
    }

    #[tokio::test]
    async fn a_failed_circuit_gives_its_reason() {
        let script = "250 OK\r\n250 EXTENDED 7\r\n650 CIRC 70 BUILT\r\n\
                      650 CIRC 7 FAILED REASON=DESTROYED REMOTE_REASON=CONNECTFAILED\r\n";
        let error = scripted(script).await.0.build_circuit(&["a"]).await.unwrap_err();
        assert_eq!(error.to_string(), "the circuit failed: CONNECTFAILED");
    }
}
