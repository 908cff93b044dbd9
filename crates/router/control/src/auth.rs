//! What a controller may say before it is trusted: PROTOCOLINFO, AUTHCHALLENGE and AUTHENTICATE.

use std::path::PathBuf;

use pqntor_host::Random;
use rand::RngExt;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::VERSION;
use crate::cookie::Cookie;
use crate::wire::{self, Answer, Reply};
use pqntor_torrc::{PasswordHash, quote};

/// The secrets that open the control port. With none, it is open.
#[derive(Clone, Copy)]
pub(crate) struct Secrets<'a> {
    pub cookie: Option<&'a (Cookie, PathBuf)>,
    pub passwords: &'a [PasswordHash],
    /// For challenges.
    pub random: &'a Random,
}

/// One connection's way to being trusted. After an `Err`, the connection must be closed.
#[derive(Default)]
pub(crate) struct Login {
    trusted: bool,
    informed: bool,
    /// After AUTHCHALLENGE, the only acceptable secret.
    expected_proof: Option<Vec<u8>>,
}

impl Login {
    pub fn is_trusted(&self) -> bool {
        self.trusted
    }

    pub fn handle(&mut self, secrets: Secrets<'_>, command: &str, arguments: &str) -> Answer {
        let challenged = self.expected_proof.is_some();
        match command {
            "PROTOCOLINFO" if self.trusted || !(self.informed || challenged) => {
                self.informed = true;
                Ok(secrets.protocol_info())
            }
            "AUTHCHALLENGE" if !challenged => self.challenge(secrets, arguments),
            "AUTHENTICATE" => self.authenticate(secrets, arguments),
            _ => Err(Reply::new(514, "Authentication required.")),
        }
    }

    fn challenge(&mut self, secrets: Secrets<'_>, arguments: &str) -> Answer {
        let (method, nonce) = arguments.split_once(' ').unwrap_or((arguments, ""));
        if !method.eq_ignore_ascii_case("SAFECOOKIE") {
            return Err(Reply::new(513, "AUTHCHALLENGE only supports SAFECOOKIE authentication"));
        }
        let (cookie, _) =
            secrets.cookie.ok_or_else(|| Reply::new(515, "Cookie authentication is disabled"))?;
        let theirs = wire::secret(nonce.trim()).filter(|nonce| !nonce.is_empty());
        let theirs = theirs.ok_or_else(|| Reply::new(513, "Invalid base16 client nonce"))?;
        let ours: [u8; 32] = secrets.random.rng().random();
        let proofs = cookie.proofs(&theirs, &ours);
        self.expected_proof = Some(proofs.controller);
        let (hash, nonce) = (hex::encode_upper(proofs.node), hex::encode_upper(ours));
        Ok(Reply::new(250, format_args!("AUTHCHALLENGE SERVERHASH={hash} SERVERNONCE={nonce}")))
    }

    fn authenticate(&mut self, secrets: Secrets<'_>, argument: &str) -> Answer {
        let malformed = "Invalid hexadecimal encoding. A password goes in double quotes.";
        let given = wire::secret(argument).ok_or_else(|| Reply::new(551, malformed))?;
        let given = Zeroizing::new(given);
        let equals = |secret: &[u8]| bool::from(secret.ct_eq(&given));
        // Stem tells the failures apart by these words of tor's.
        let (passes, complaint) = match (self.expected_proof.take(), secrets.cookie) {
            (Some(proof), _) => {
                (equals(&proof), "Safe cookie response did not match expected value.")
            }
            (None, cookie) if !secrets.passwords.is_empty() => (
                cookie.is_some_and(|(cookie, _)| equals(&cookie.0))
                    || secrets.passwords.iter().any(|hash| hash.matches(&given)),
                match cookie {
                    Some(_) => {
                        "Password did not match HashedControlPassword *or* authentication cookie."
                    }
                    None => "Password did not match HashedControlPassword value from configuration",
                },
            ),
            (None, Some((cookie, _))) => {
                (equals(&cookie.0), "Authentication cookie did not match expected value.")
            }
            (None, None) => (true, ""),
        };
        self.trusted = passes;
        let refusal = || Reply::new(515, format_args!("Authentication failed: {complaint}"));
        passes.then(Reply::ok).ok_or_else(refusal)
    }
}

impl Secrets<'_> {
    fn protocol_info(self) -> Reply {
        let methods = match (self.cookie.is_some(), !self.passwords.is_empty()) {
            (true, true) => "COOKIE,SAFECOOKIE,HASHEDPASSWORD",
            (true, false) => "COOKIE,SAFECOOKIE",
            (false, true) => "HASHEDPASSWORD",
            (false, false) => "NULL",
        };
        let file =
            self.cookie.map(|(_, path)| format!(" COOKIEFILE={}", quote(&path.to_string_lossy())));
        let auth = format!("AUTH METHODS={methods}{}", file.unwrap_or_default());
        Reply::lines(250, ["PROTOCOLINFO 1", &auth, &format!("VERSION Tor=\"{VERSION}\""), "OK"])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn cookie() -> (Cookie, PathBuf) {
        (Cookie([7; 32]), "cookie".into())
    }

    fn admits(secrets: Secrets<'_>, argument: &str) -> bool {
        let mut login = Login::default();
        let answer = login.handle(secrets, "AUTHENTICATE", argument);
        assert_eq!(answer.is_ok(), login.is_trusted());
        login.is_trusted()
    }

    #[test]
    fn each_secret_opens_the_port_and_nothing_else_does() {
        let (cookie, passwords) =
            (cookie(), [PasswordHash::new(b"pass word", &mut Random::system().rng())]);
        let attempts = [&"07".repeat(32), "\"pass word\"", "", &"07".repeat(31), "\"pass\"", "zz"];
        for (cookie, passwords, admitted) in [
            (Some(&cookie), &passwords[..], [true, true, false, false, false, false]),
            (Some(&cookie), &[], [true, false, false, false, false, false]),
            (None, &passwords, [false, true, false, false, false, false]),
            (None, &[], [true, true, true, true, true, false]),
        ] {
            assert_eq!(
                attempts.map(|attempt| admits(
                    Secrets { cookie, passwords, random: &Random::system() },
                    attempt
                )),
                admitted
            );
        }
    }

    #[test]
    fn after_a_challenge_only_the_controllers_proof_counts() {
        let cookie = cookie();
        let secrets = Secrets { cookie: Some(&cookie), passwords: &[], random: &Random::system() };
        for (pick, admitted) in [(0, true), (1, false), (2, false)] {
            let mut login = Login::default();
            let reply =
                login.handle(secrets, "AUTHCHALLENGE", "SAFECOOKIE 01").unwrap().to_string();
            let nonce = hex::decode(reply.trim_end().rsplit('=').next().unwrap()).unwrap();
            let proofs = cookie.0.proofs(&[1], &nonce);
            let given = hex::encode([&proofs.controller[..], &proofs.node, &cookie.0.0][pick]);
            assert_eq!(login.handle(secrets, "AUTHENTICATE", &given).is_ok(), admitted);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_talk_without_the_secret_earns_trust(talk in prop::collection::vec(
            ("PROTOCOLINFO|AUTHCHALLENGE|AUTHENTICATE|GETINFO", "(SAFECOOKIE )?(|\"\"|00|[0-9a-f]{64})"),
            0..6,
        )) {
            let (cookie, mut login) = (cookie(), Login::default());
            for (command, arguments) in talk {
                let _ = login.handle(Secrets { cookie: Some(&cookie), passwords: &[], random: &Random::system() }, &command, &arguments);
                prop_assert!(!login.is_trusted());
            }
        }
    }
}
