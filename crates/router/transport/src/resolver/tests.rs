//! The resolver against name servers that each test starts on loopback.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use hickory_resolver::proto::op::{Message, OpCode, ResponseCode};
use hickory_resolver::proto::rr::rdata::{CNAME, PTR};
use hickory_resolver::proto::rr::{Name, RData, Record, RecordType};
use parking_lot::Mutex;
use pqntor_host::{Scope, Tasks};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, UdpSocket};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::system::MAX_LOOKUPS;
use super::{Found, LookupError, Resolver, SystemResolver};

const V4: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
const V6: IpAddr = IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1));
const SECOND_SERVER: [u8; 4] = [127, 0, 0, 2];

/// A resolver with files of its own, and the name server on 127.0.0.1 that they name.
struct Setup {
    resolver: Arc<SystemResolver>,
    folder: TempDir,
    port: u16,
    /// Each name that the server was asked about.
    asked: Arc<Mutex<Vec<String>>>,
    tasks: Tasks,
    _scope: Scope,
}

impl Setup {
    async fn start() -> Self {
        let (tasks, scope) = Tasks::system().scoped();
        let (udp, tcp, port) = loop {
            let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = tcp.local_addr().unwrap();
            if let Ok(udp) = UdpSocket::bind(address).await {
                break (udp, tcp, address.port());
            }
        };
        let asked = Arc::default();
        tasks.spawn(serve_udp(udp, Arc::clone(&asked)));
        tasks.spawn(serve_tcp(tcp));
        let folder = tempfile::tempdir().unwrap();
        let [hosts, servers] = ["hosts", "resolv.conf"].map(|name| folder.path().join(name));
        let resolver = SystemResolver::with_files(&hosts, &servers, port, tasks.clone()).into();
        let setup = Self { resolver, folder, port, asked, tasks, _scope: scope };
        setup.write("resolv.conf", "nameserver 127.0.0.1\noptions timeout:1 attempts:1\n");
        setup
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.folder.path().join(file), text).unwrap();
    }

    async fn addresses(&self, name: &str) -> Result<Vec<IpAddr>, LookupError> {
        self.resolver.addresses_of(name).await.map(|found| found.value)
    }

    /// Starts lookups side by side, and gives their outcomes as they come.
    fn crowd(&self, count: usize, domain: &str) -> mpsc::UnboundedReceiver<Option<LookupError>> {
        let (sender, outcomes) = mpsc::unbounded_channel();
        for name in (0..count).map(|index| format!("{index}.{domain}")) {
            let (resolver, sender) = (self.resolver.clone(), sender.clone());
            self.tasks.spawn(async move {
                let _ = sender.send(resolver.addresses_of(&name).await.err());
            });
        }
        outcomes
    }
}

async fn serve_udp(socket: UdpSocket, asked: Arc<Mutex<Vec<String>>>) {
    let mut buffer = [0; 512];
    while let Ok((len, from)) = socket.recv_from(&mut buffer).await {
        let request = Message::from_vec(&buffer[..len]).unwrap();
        asked.lock().push(request.queries[0].name().to_ascii());
        let Some(mut response) = respond(&request) else { continue };
        if response.answers.len() > 10 {
            response = response.truncate();
        }
        socket.send_to(&response.to_vec().unwrap(), from).await.unwrap();
    }
}

async fn serve_tcp(listener: TcpListener) {
    while let Ok((mut stream, _)) = listener.accept().await {
        while let Ok(len) = stream.read_u16().await {
            let mut request = vec![0; len.into()];
            stream.read_exact(&mut request).await.unwrap();
            let response = respond(&Message::from_vec(&request).unwrap()).unwrap();
            let response = response.to_vec().unwrap();
            stream.write_u16(response.len() as u16).await.unwrap();
            stream.write_all(&response).await.unwrap();
        }
    }
}

/// The test's zone. `None` is silence.
fn respond(request: &Message) -> Option<Message> {
    let query = &request.queries[0];
    let name = |text: &str| Name::from_ascii(text).unwrap();
    let record = |ttl, data| Record::from_rdata(query.name().clone(), ttl, data);
    let mut response = Message::response(request.id, OpCode::Query);
    response.add_query(query.clone());
    response.answers = match (&*query.name().trim_to(2).to_ascii(), query.query_type()) {
        ("silent.test.", _) | ("mute6.test.", RecordType::AAAA) => return None,
        ("both.test." | "mute6.test.", RecordType::A) => vec![record(900, V4.into())],
        ("both.test." | "only6.test.", RecordType::AAAA) => vec![record(700, V6.into())],
        ("alias.test.", RecordType::A) => vec![
            record(20, RData::CNAME(CNAME(name("both.test.")))),
            Record::from_rdata(name("both.test."), 900, V4.into()),
        ],
        ("many.test.", RecordType::A) => {
            (0..60).map(|n| record(60, IpAddr::from([192, 0, 2, n]).into())).collect()
        }
        (_, RecordType::PTR) if [V4, V6].map(Name::from).contains(query.name()) => {
            vec![record(500, RData::PTR(PTR(name("both.test."))))]
        }
        (domain, _) => {
            response.metadata.response_code = match domain {
                "broken.test." => ResponseCode::ServFail,
                "gone.test." | "in-addr.arpa." => ResponseCode::NXDomain,
                _ => ResponseCode::NoError,
            };
            Vec::new()
        }
    };
    Some(response)
}

#[tokio::test]
async fn a_name_gets_its_addresses_and_the_least_ttl_on_the_way() {
    let Setup { resolver, .. } = &Setup::start().await;
    for (name, value, ttl) in [
        ("both.test", vec![V4, V6], 700),
        ("only6.test", vec![V6], 700),
        ("alias.test", vec![V4], 20),
        ("-odd_.both.test", vec![V4, V6], 700),
    ] {
        assert_eq!(resolver.addresses_of(name).await, Ok(Found { value, ttl }), "{name}");
    }
}

#[tokio::test]
async fn an_answer_too_long_for_udp_comes_by_tcp() {
    assert_eq!(Setup::start().await.addresses("many.test").await.unwrap().len(), 60);
}

#[tokio::test]
async fn an_address_gets_its_name() {
    let Setup { resolver, .. } = &Setup::start().await;
    for address in [V4, V6] {
        let found = Found { value: "both.test".into(), ttl: 500 };
        assert_eq!(resolver.name_of(address).await, Ok(found));
    }
    assert_eq!(resolver.name_of([192, 0, 2, 2].into()).await, Err(LookupError::NotFound));
}

#[tokio::test]
async fn a_missing_record_is_told_from_a_failing_server() {
    let setup = Setup::start().await;
    assert_eq!(setup.addresses("gone.test").await, Err(LookupError::NotFound));
    assert_eq!(setup.addresses("empty.test").await, Err(LookupError::NotFound));
    assert_eq!(setup.addresses("broken.test").await, Err(LookupError::Unanswered));
    assert_eq!(setup.addresses("silent.test").await, Err(LookupError::Unanswered));
}

#[tokio::test]
async fn silence_about_ipv6_does_not_hold_up_ipv4() {
    let setup = Setup::start().await;
    setup.write("resolv.conf", "nameserver 127.0.0.1\n");
    let found = timeout(Duration::from_secs(5), setup.addresses("mute6.test")).await;
    assert_eq!(found, Ok(Ok(vec![V4])));
}

#[tokio::test]
async fn nothing_is_cached_and_no_search_domain_is_tried() {
    let setup = Setup::start().await;
    setup.write("resolv.conf", "nameserver 127.0.0.1\nsearch both.test\n");
    assert_eq!(setup.addresses("www").await, Err(LookupError::NotFound));
    for _ in 0..2 {
        setup.asked.lock().clear();
        setup.addresses("both.test").await.unwrap();
        assert!(setup.asked.lock().contains(&"both.test.".into()));
    }
}

#[tokio::test]
async fn the_hosts_file_comes_first_and_its_edits_count() {
    let setup = Setup::start().await;
    let (first, second) = (IpAddr::from([192, 0, 2, 7]), IpAddr::from([192, 0, 2, 88]));
    setup.write("hosts", &format!("nonsense\n{first} both.test both # a comment\n"));
    assert_eq!(setup.addresses("Both.Test").await, Ok(vec![first]));
    assert_eq!(setup.resolver.name_of(first).await.unwrap().value, "both.test");
    setup.write("hosts", &format!("{second} both.test\n"));
    assert_eq!(setup.addresses("both.test").await, Ok(vec![second]));
    assert!(setup.asked.lock().is_empty());
    fs::remove_file(setup.folder.path().join("hosts")).unwrap();
    assert_eq!(setup.addresses("both.test").await, Ok(vec![V4, V6]));
}

#[tokio::test]
async fn localhost_needs_neither_a_hosts_file_nor_a_server() {
    let setup = Setup::start().await;
    let loopback = vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    assert_eq!(setup.addresses("localhost").await, Ok(loopback));
    assert!(setup.asked.lock().is_empty());
}

#[tokio::test]
async fn without_a_name_server_in_the_file_this_host_is_asked() {
    let setup = Setup::start().await;
    for text in ["", "nameserver nonsense\n"] {
        setup.write("resolv.conf", text);
        assert_eq!(setup.addresses("both.test").await, Ok(vec![V4, V6]));
    }
    fs::remove_file(setup.folder.path().join("resolv.conf")).unwrap();
    assert_eq!(setup.addresses("both.test").await, Ok(vec![V4, V6]));
}

#[tokio::test]
async fn servers_are_asked_in_the_order_of_the_file_as_it_is_now() {
    let setup = Setup::start().await;
    let silent = UdpSocket::bind((IpAddr::from(SECOND_SERVER), setup.port)).await.unwrap();
    let was_asked = async || timeout(Duration::from_millis(50), silent.readable()).await.is_ok();
    setup.write("resolv.conf", "nameserver 127.0.0.1\nnameserver 127.0.0.2\n");
    assert_eq!(setup.addresses("both.test").await, Ok(vec![V4, V6]));
    assert_eq!(setup.addresses("gone.test").await, Err(LookupError::NotFound));
    assert!(!was_asked().await);
    setup.write("resolv.conf", "nameserver 127.0.0.2\nnameserver 127.0.0.1\noptions timeout:1\n");
    assert_eq!(setup.addresses("both.test").await, Ok(vec![V4, V6]));
    assert!(was_asked().await);
}

#[tokio::test]
async fn a_crowd_of_lookups_is_served() {
    let setup = Setup::start().await;
    setup.write("resolv.conf", "nameserver 127.0.0.1\n");
    let mut outcomes = setup.crowd(300, "both.test");
    for _ in 0..300 {
        assert_eq!(outcomes.recv().await, Some(None));
    }
}

#[tokio::test]
async fn lookups_beyond_the_limit_wait_but_not_those_in_the_hosts_file() {
    let setup = Setup::start().await;
    setup.write("resolv.conf", "nameserver 127.0.0.1\n");
    setup.write("hosts", &format!("{V4} listed.test\n"));
    let _outcomes = setup.crowd(MAX_LOOKUPS, "silent.test");
    while setup.asked.lock().is_empty() {
        sleep(Duration::from_millis(10)).await;
    }
    let patience = Duration::from_secs(1);
    assert!(timeout(patience, setup.addresses("both.test")).await.is_err());
    assert_eq!(timeout(patience, setup.addresses("listed.test")).await, Ok(Ok(vec![V4])));
}
