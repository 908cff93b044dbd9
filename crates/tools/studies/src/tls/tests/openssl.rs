//! Our client and our server against OpenSSL's, which `$OPENSSL` names.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs, thread};

use super::super::certificates::Authority;
use super::super::*;
use super::pair;

/// Our name of a pair, OpenSSL's of its group, and how OpenSSL makes such a key.
const PAIRS: [(&str, &str, &str); 6] = [
    ("ML-KEM-768 + ML-DSA-65", "MLKEM768", "ML-DSA-65"),
    ("ML-KEM-1024 + ML-DSA-87", "MLKEM1024", "ML-DSA-87"),
    ("X25519MLKEM768 + ML-DSA-65", "X25519MLKEM768", "ML-DSA-65"),
    ("ML-KEM-512 + Ed25519", "MLKEM512", "ed25519"),
    (
        "P-256 + RSA-3072",
        "P-256",
        "rsa:3072 -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:32",
    ),
    ("P-521 + ECDSA-P-521", "P-521", "ec -pkeyopt ec_paramgen_curve:P-521 -sha512"),
];

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn openssl(dir: &Path, args: &str) -> Command {
    let mut command = Command::new(env::var_os("OPENSSL").unwrap_or("openssl".into()));
    command.current_dir(dir).args(args.split_whitespace()).stdin(Stdio::null());
    command
}

fn run(dir: &Path, args: &str) -> String {
    let output = openssl(dir, args).output().unwrap();
    assert!(output.status.success(), "openssl {args}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn save_as_pem(dir: &Path, name: &str, der: &[u8]) {
    fs::write(dir.join("certificate.der"), der).unwrap();
    run(dir, &format!("x509 -inform DER -in certificate.der -out {name}"));
}

#[test]
#[ignore = "needs OpenSSL 3.5 or later"]
fn openssls_client_verifies_our_server_and_counts_the_same_bytes() {
    for (name, their_group, _) in PAIRS {
        let (Pair { group, scheme }, dir) = (pair(name), tempfile::tempdir().unwrap());
        let credentials = Credentials::new(scheme, false).unwrap();
        save_as_pem(dir.path(), "ca.pem", &credentials.root);
        let server = Peers::new(group, &credentials).unwrap().server;
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let server = thread::spawn(move || {
            let socket = listener.accept().unwrap().0;
            (session::accept(&server, &socket).unwrap(), socket)
        });
        let said = run(
            dir.path(),
            &format!(
                "s_client -connect {address} -groups {their_group} -CAfile ca.pem \
                 -verify_return_error -verify_hostname localhost"
            ),
        );
        let Bytes { sent, received } = server.join().unwrap().0;
        assert!(said.contains("Verification: OK") && said.contains("TLSv1.3"), "{name}: {said}");
        // Our last read may also have caught the 24 bytes of its close_notify.
        let counts = |written| format!("has read {sent} bytes and written {written} bytes");
        assert!([received, received - 24].iter().any(|n| said.contains(&counts(*n))), "{said}");
    }
}

#[test]
#[ignore = "needs OpenSSL 3.5 or later"]
fn our_client_verifies_openssls_server_and_is_verified_by_it() {
    for (name, their_group, key) in PAIRS {
        let (Pair { group, scheme }, folder) = (pair(name), tempfile::tempdir().unwrap());
        let dir = folder.path();
        let new = format!("req -x509 -noenc -newkey {key}");
        run(dir, &format!("{new} -subj /CN=CA -keyout ca.key -outform DER -out ca.der"));
        run(
            dir,
            &format!(
                "{new} -subj /CN=localhost -CA ca.der -CAkey ca.key -keyout key.pem -out cert.pem \
                 -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
            ),
        );
        let ours = Credentials::new(scheme, true).unwrap();
        save_as_pem(dir, "ours.pem", &ours.root);
        let root = fs::read(dir.join("ca.der")).unwrap().into();
        let client = Peers::new(group, &Credentials { root, ..ours }).unwrap().client;

        let args = format!(
            "s_server -accept 127.0.0.1:0 -naccept 1 -cert cert.pem -key key.pem -num_tickets 0 \
             -groups {their_group} -Verify 1 -verify_return_error -verifyCAfile ours.pem -www"
        );
        let mut server = openssl(dir, &args);
        let mut server =
            Running(server.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let mut lines = BufReader::new(server.0.stdout.take().unwrap()).lines().map(Result::unwrap);
        let address =
            lines.find_map(|line| Some(line.strip_prefix("ACCEPT ")?.to_owned())).unwrap();
        session::connect(&client, TcpStream::connect(address).unwrap()).unwrap();
        let said: Vec<_> = lines.collect();
        assert!(
            said.iter().any(|line| line.trim() == "1 server accepts that finished"),
            "{said:?}"
        );
    }
}

#[test]
#[ignore = "needs OpenSSL 3.5 or later"]
fn openssl_accepts_our_slh_dsa_certificates() {
    for scheme in schemes::ALL.iter().filter(|scheme| scheme.name.starts_with("SLH")) {
        let dir = tempfile::tempdir().unwrap();
        save_as_pem(dir.path(), "ca.pem", &Authority::new(scheme).unwrap().certificate);
        run(dir.path(), "verify -check_ss_sig -CAfile ca.pem ca.pem");
        assert!(run(dir.path(), "x509 -in ca.pem -noout -text").contains(scheme.name));
    }
}
