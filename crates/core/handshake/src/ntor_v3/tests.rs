//! Tor's published vector, and an impostor.

use std::path::PathBuf;

use super::*;
use crate::tape::Tape;

#[test]
#[ignore = "needs the shared data folder"]
#[expect(clippy::disallowed_methods, reason = "the vectors are in a file")]
fn outside_data_tors_vector() {
    let beside = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../../../shared");
    let shared = std::env::var_os("PQNTOR_SHARED").map_or_else(beside, PathBuf::from);
    let file = std::fs::read(shared.join("data/tor-vectors/ntor-v3.json")).unwrap();
    let vector: serde_json::Value = serde_json::from_slice(&file).unwrap();
    let get = |name: &str| hex::decode(vector[name].as_str().unwrap()).unwrap();
    let protocol = NtorV3 { verification: get("VER").leak() };
    let id = get("ID").try_into().unwrap();
    let onion = x25519::KeyPair::from_secret(&Secret::new(&get("b")));

    let prepared = protocol.prepare(&id, &onion.public, &mut Tape(&get("x"))).unwrap();
    let (client, request) = prepared.seal(&get("CM")).unwrap();
    assert_eq!(request, get("client_handshake"));
    let answer = |message: &[u8]| (message == get("CM")).then(|| get("SM"));
    let (reply, relay_seed) =
        protocol.reply(&id, [&onion], &request, &mut Tape(&get("y")), answer).unwrap();
    assert_eq!(reply, get("server_handshake"));
    let (message, client_seed) = client.finish(&reply).unwrap();
    assert_eq!(message, get("SM"));
    for seed in [client_seed, relay_seed] {
        let mut keystream = [0; 256];
        seed.fill(&mut keystream);
        assert_eq!(keystream[..], get("KEYSTREAM"));
    }
}

#[test]
fn an_impostor_cannot_finish() {
    let key = |byte| x25519::KeyPair::from_secret(&Secret([byte; 32]));
    let (id, real, y) = ([9; 32], key(1), key(2));
    let finish_with = |held: &x25519::KeyPair| {
        let prepared = CIRCUIT.prepare(&id, &real.public, &mut Tape(&[3; 32])).unwrap();
        let (client, request) = prepared.seal(b"").unwrap();
        let [_, b, x, mac] = *request.as_chunks().0.first_chunk().unwrap();
        let exchange = Exchange { protocol: CIRCUIT, id, b, x, bx: held.agree(&x).unwrap() };
        let (_, verifier) = exchange.secrets(&y.public, &y.agree(&x).unwrap());
        let auth = exchange.auth(&verifier, &y.public, &mac, b"");
        client.finish(&[y.public, auth.0].concat()).map(drop)
    };
    assert_eq!(finish_with(&real), Ok(()));
    assert_eq!(finish_with(&key(4)), Err(Error::Authentication));
}
