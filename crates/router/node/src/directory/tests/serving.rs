//! Requests as stock tor and other programs word them, and the limits on both sides.

use std::io::Read;

use flate2::read::ZlibDecoder;
use pqntor_directory::MAX_CONSENSUS_LEN;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

/// The head and the body of the answer.
async fn ask(directory: &Directory, request: &str) -> (String, Vec<u8>) {
    let (mut near, far) = tokio::io::duplex(1 << 20);
    near.write_all(request.as_bytes()).await.unwrap();
    directory.serve(far).await;
    let mut answer = Vec::new();
    near.read_to_end(&mut answer).await.unwrap();
    let head_len = answer.windows(4).position(|it| it == b"\r\n\r\n").unwrap() + 4;
    let body = answer.split_off(head_len);
    (String::from_utf8(answer).unwrap(), body)
}

async fn status(directory: &Directory, request: &str) -> String {
    ask(directory, request).await.0[9..].lines().next().unwrap().into()
}

fn post(body: &str) -> String {
    format!("POST /tor/ HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

#[tokio::test]
async fn a_relay_serves_each_kind_of_document_as_stock_tor_asks_for_it() {
    let mut net = Network::new().await;
    let relay = net.relay("relay", "").await;
    let documents = || relay.directory.0.documents.borrow().clone();
    until(|| documents().filter(|cache| cache.listed_descriptors().count() == 2)).await;

    let v3ident = relay.config().authorities[0].v3_identity;
    for (path, start) in [
        ("status-vote/current/consensus-microdesc/0232AF+14C131", "network-status-version 3 micro"),
        ("status-vote/current/consensus", "network-status-version 3\n"),
        (&format!("keys/fp/{v3ident}"), "dir-key-certificate-version 3\n"),
        ("micro/all", "onion-key\n"),
        ("server/authority", "router relay 127.0.0.1 9001 0 0\n"),
    ] {
        let (head, plain) =
            ask(&relay.directory, &format!("GET /tor/{path} HTTP/1.0\r\n\r\n")).await;
        assert!(head.contains("Content-Encoding: identity\r\n"), "{head}");
        assert!(plain.starts_with(start.as_bytes()), "{path}");

        let (head, packed) =
            ask(&relay.directory, &format!("GET /tor/{path}.z HTTP/1.0\r\n\r\n")).await;
        assert!(head.contains("Content-Encoding: deflate\r\n"), "{head}");
        let mut unpacked = Vec::new();
        ZlibDecoder::new(&packed[..]).read_to_end(&mut unpacked).unwrap();
        assert!(unpacked.starts_with(start.as_bytes()), "{path}");
    }

    let unchanged = "GET /tor/status-vote/current/consensus HTTP/1.0\r\n\
                     If-Modified-Since: Tue, 01 Jan 2199 00:00:00 GMT\r\n\r\n";
    assert_eq!(status(&relay.directory, unchanged).await, "304 Not modified");
    assert_eq!(status(&relay.directory, &post("router")).await, "400 This relay is no authority");
}

#[tokio::test]
async fn bad_and_oversized_requests_are_refused() {
    let net = Network::new().await;
    let directory = &net.authority().directory;
    lists(directory, &["authority"]).await;
    let (_, own) = ask(directory, "GET /tor/server/authority HTTP/1.0\r\n\r\n").await;
    let own = String::from_utf8(own).unwrap();

    for (request, refusal) in [
        ("GET /tor/micro/d/nonsense HTTP/1.0\r\n\r\n".into(), "404"),
        (format!("GET /tor/server/fp/{} HTTP/1.0\r\n\r\n", "0".repeat(40)), "404"),
        ("DELETE /tor/ HTTP/1.0\r\n\r\n".into(), "400"),
        (format!("GET /{} HTTP/1.0\r\n\r\n", "x".repeat(100_000)), "4"),
        (post("hello\n"), "400 malformed document: it does not begin with router"),
        (post(&"x".repeat(70_001)), "400 The upload is cut short, or over 70000 bytes"),
        (post(&own.replace("router authority", "router impostor")), "400 the descriptor is forged"),
        (post(&own), "400 relay not admitted: it has the authority's own identity"),
    ] {
        let status = status(directory, &request).await;
        assert!(status.starts_with(refusal), "{status}");
    }
}

#[tokio::test]
async fn an_endless_answer_is_cut_off() {
    let mut net = Network::new().await;
    let client = net.stopped_client("");
    let port = network::server_of("x".repeat(MAX_CONSENSUS_LEN + 1)).await;
    client.set("DirAuthority", &net.authority_line(port));
    let error = fetch_once(&client.config()).await.unwrap_err().to_string();
    assert!(error.ends_with("the answer is over 16777216 bytes"), "{error}");
}
