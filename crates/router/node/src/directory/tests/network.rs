//! Nodes that run only their directory service, each with a clock of its own.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use jiff::SignedDuration;
use parking_lot::Mutex;
use pqntor_directory::Query;
use pqntor_identity::{RsaKeyPair, RsaSize};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::net::TcpSocket;
use tokio::task::JoinHandle;

use crate::directory::*;
use crate::keys::{Keyring, Lifetimes};

pub struct Network {
    wires: Wires,
    authority: Node,
}

pub struct Node {
    pub directory: Directory,
    pub clock: Clock,
    pub store: Store,
    config: watch::Sender<Arc<Config>>,
    keyring: Option<Keyring>,
    /// Keeps the DirPort's number from going to another test while the node is stopped.
    dir_port: Option<TcpSocket>,
    wires: Wires,
    task: Option<JoinHandle<()>>,
    _folder: TempDir,
}

#[derive(Clone, Default)]
pub struct Clock(Arc<Mutex<SignedDuration>>);

/// Polls until `ready` gives a value.
pub async fn until<T>(mut ready: impl FnMut() -> Option<T>) -> T {
    for _ in 0..6000 {
        match ready() {
            Some(value) => return value,
            None => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }
    panic!("the network did not get there in a minute");
}

/// Starts a server that gives one answer to every request, and returns its port.
pub async fn server_of(body: String) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let mut lines = BufReader::new(stream).lines();
            while matches!(lines.next_line().await, Ok(Some(line)) if !line.is_empty()) {}
            let answer = format!("HTTP/1.0 200 OK\r\n\r\n{body}");
            lines.get_mut().write_all(answer.as_bytes()).await.ok();
        }
    });
    port
}

impl Network {
    /// A running authority that admits any relay.
    pub async fn new() -> Self {
        let (wires, reserved) = (Wires::default(), bind(0));
        let port = reserved.local_addr().unwrap().port();
        let mut authority = Node::new(&wires, true, |ids| {
            let ids = ids.unwrap();
            format!(
                "DirAuthority {}\nPQAuthority authority {}\nNickname authority\n\
                 ORPort 127.0.0.1:9001\nDirPort 127.0.0.1:{port}\nPQAllowAnyRelay 1\n\
                 AuthoritativeDirectory 1\nV3AuthoritativeDirectory 1",
                authority_line(ids.rsa, port),
                ids.pq
            )
        });
        authority.dir_port = Some(reserved);
        authority.start().await;
        Self { wires, authority }
    }

    pub fn authority(&self) -> &Node {
        &self.authority
    }

    /// The value of a `DirAuthority` line with this DirPort.
    pub fn authority_line(&self, dir_port: u16) -> String {
        authority_line(self.authority.keys().ids().rsa, dir_port)
    }

    pub async fn stop_authority(&mut self) {
        self.set_reachable(&self.authority, false);
        self.authority.stop().await;
    }

    pub async fn start_authority(&mut self) {
        self.authority.start().await;
        self.set_reachable(&self.authority, true);
    }

    pub fn set_reachable(&self, relay: &Node, reachable: bool) {
        let (mut cut, id) = (self.wires.cut.lock(), relay.keys().ids().rsa);
        let _ = if reachable { cut.remove(&id) } else { cut.insert(id) };
    }

    pub async fn relay(&mut self, name: &str, lines: &str) -> Node {
        let mut relay = self.stopped_relay(name, lines);
        relay.start().await;
        relay
    }

    pub fn stopped_relay(&mut self, name: &str, lines: &str) -> Node {
        self.node(true, &format!("Nickname {name}\nORPort 127.0.0.1:9001\n{lines}"))
    }

    pub fn client(&mut self, lines: &str) -> Node {
        let mut client = self.stopped_client(lines);
        client.spawn();
        client
    }

    pub fn stopped_client(&mut self, lines: &str) -> Node {
        self.node(false, lines)
    }

    fn node(&self, is_relay: bool, lines: &str) -> Node {
        let line = &self.authority.config().authorities[0];
        let pin = line.pq_id.unwrap();
        let torrc = format!("DirAuthority {line}\nPQAuthority authority {pin}\n{lines}");
        Node::new(&self.wires, is_relay, |_| torrc)
    }
}

impl Node {
    fn new(
        wires: &Wires,
        is_relay: bool,
        torrc: impl FnOnce(Option<crate::keys::Ids>) -> String,
    ) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let open = || Keyring::open(store.clone(), Lifetimes::default(), Timestamp::now()).unwrap();
        let keyring = is_relay.then(open);
        let torrc = torrc(keyring.as_ref().map(|ring| ring.subscribe().borrow().ids()));
        let config = Config::parse(&format!("TestingTorNetwork 1\n{torrc}\n")).unwrap();
        let (config, clock) = (watch::Sender::new(Arc::new(config)), Clock::default());
        Self {
            directory: Directory::new(config.subscribe(), store.clone()),
            clock,
            store,
            config,
            keyring,
            dir_port: None,
            wires: wires.clone(),
            task: None,
            _folder: folder,
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    pub fn set(&self, option: &str, value: &str) {
        let changed = self.config().with(&[(option.into(), value.into())]).unwrap();
        self.config.send_replace(Arc::new(changed));
    }

    pub fn keys(&self) -> Arc<RelayKeys> {
        self.keyring.as_ref().unwrap().subscribe().borrow().clone()
    }

    pub fn rotate_onion_keys(&mut self) {
        let due = Timestamp::now() + Lifetimes::default().onion;
        self.keyring.as_mut().unwrap().rotate(due).unwrap();
    }

    /// Waits until the consensus in use is on the disk.
    pub async fn until_stored(&self) {
        until(|| {
            let cache = self.directory.0.documents.borrow().clone()?;
            let stored = std::fs::read_to_string(self.store.path().join(disk::FILE)).ok()?;
            stored
                .contains(&cache.answer(&Query::Consensus(Flavor::Microdesc)).concat())
                .then_some(())
        })
        .await;
    }

    pub async fn start(&mut self) {
        self.spawn();
        tokio::task::yield_now().await;
    }

    pub async fn stop(&mut self) {
        let task = self.task.take().unwrap();
        task.abort();
        task.await.unwrap_err();
        // The tasks that it started are dropped in turn, and hold the state until they are.
        self.wires.relays.lock().values_mut().for_each(|served| {
            served.take_if(|directory| Arc::ptr_eq(&directory.0, &self.directory.0));
        });
        until(|| (Arc::strong_count(&self.directory.0) == 1).then_some(())).await;
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        self.start().await;
    }

    fn spawn(&mut self) {
        let clock = self.clock.clone();
        let clock = Arc::new(move || Timestamp::now() + *clock.0.lock());
        let state = State::new(self.config.subscribe(), self.store.clone(), clock);
        self.directory = Directory(Arc::new(state));
        let relay = self.keyring.as_ref().map(|keyring| {
            self.wires.relays.lock().insert(self.keys().ids().rsa, Some(self.directory.clone()));
            let listen = |reserved: &TcpSocket| {
                bind(reserved.local_addr().unwrap().port()).listen(64).unwrap()
            };
            RelaySetup {
                keys: keyring.subscribe(),
                authority: self.config().is_authority.then(authority_keys),
                or_addresses: vec![self.config().or_ports[0].address],
                dir_listeners: self.dir_port.iter().map(listen).collect(),
            }
        });
        self.task = Some(tokio::spawn(self.directory.clone().run(self.wires.clone(), relay)));
    }
}

impl Clock {
    /// Puts the clock this far from the true time.
    pub fn shift(&self, by: SignedDuration) {
        *self.0.lock() = by;
    }
}

#[derive(Clone, Default)]
struct Wires {
    /// A relay without a directory answers probes only.
    relays: Arc<Mutex<HashMap<RsaId, Option<Directory>>>>,
    cut: Arc<Mutex<HashSet<RsaId>>>,
}

impl Wires {
    fn reach(&self, peer: &Peer) -> io::Result<Option<Directory>> {
        let relay = self.relays.lock().get(&peer.rsa_id).cloned();
        let relay = relay.filter(|_| !self.cut.lock().contains(&peer.rsa_id));
        Ok(relay.ok_or(io::ErrorKind::ConnectionRefused)?)
    }
}

impl Transport for Wires {
    type Stream = DuplexStream;

    async fn open(&self, peer: &Peer) -> io::Result<DuplexStream> {
        let directory = self.reach(peer)?.ok_or(io::ErrorKind::ConnectionReset)?;
        let (near, far) = tokio::io::duplex(498);
        let (wires, peer) = (self.clone(), peer.clone());
        tokio::spawn(async move {
            let stopped = until(|| (!matches!(wires.reach(&peer), Ok(Some(_)))).then_some(()));
            tokio::select! {
                () = directory.serve(far) => {}
                () = stopped => {}
            }
        });
        Ok(near)
    }

    async fn probe(&self, peer: &Peer) -> io::Result<()> {
        self.reach(peer).map(drop)
    }
}

fn bind(port: u16) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind(([127, 0, 0, 1], port).into()).unwrap();
    socket
}

fn authority_line(fingerprint: RsaId, dir_port: u16) -> String {
    let v3ident = authority_keys().v3ident();
    format!("authority orport=9001 v3ident={v3ident} 127.0.0.1:{dir_port} {fingerprint}")
}

/// The same for every test, since they are slow to make.
fn authority_keys() -> AuthorityKeys {
    static KEYS: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
        [(); 2]
            .map(|()| RsaKeyPair::generate(RsaSize::Bits1024, &mut rand::rng()).to_der().to_vec())
    });
    let [identity, signing] = KEYS.each_ref().map(|der| RsaKeyPair::from_der(der).unwrap());
    AuthorityKeys { identity, signing }
}
