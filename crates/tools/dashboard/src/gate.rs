//! Decides which requests may look and which may act.
//!
//! Any page in the user's browser can send requests to loopback. The `Host` check stops one that
//! has pointed its own name here, and the `Origin` check one that posts across sites. The token
//! stops the host's other users from acting.

use std::net::IpAddr;

use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, HOST, HeaderName, ORIGIN};
use axum::http::uri::Authority;
use subtle::ConstantTimeEq;

pub struct Gate {
    token: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Denial {
    #[error("the Host header must be localhost or the address that the dashboard listens on")]
    Host,
    #[error("an action must come from the dashboard's own page")]
    Origin,
    #[error("actions need the token; open the whole address that `pqntor up` printed")]
    Token,
}

impl Gate {
    pub fn new() -> Self {
        Self { token: hex::encode(rand::random::<[u8; 16]>()) }
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// `local` is where the request arrived. The port is free, for the sake of SSH tunnels.
    pub fn may_look(&self, headers: &HeaderMap, local: IpAddr) -> Result<(), Denial> {
        let authority: Authority = text(headers, HOST).parse().map_err(|_| Denial::Host)?;
        let host = authority.host().trim_matches(['[', ']']);
        let is_ours = host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback() || ip == local.to_canonical());
        is_ours.then_some(()).ok_or(Denial::Host)
    }

    pub fn may_act(&self, headers: &HeaderMap, local: IpAddr) -> Result<(), Denial> {
        self.may_look(headers, local)?;
        if text(headers, ORIGIN).strip_prefix("http://") != Some(text(headers, HOST)) {
            return Err(Denial::Origin);
        }
        let token = text(headers, AUTHORIZATION).strip_prefix("Bearer ").unwrap_or_default();
        bool::from(token.as_bytes().ct_eq(self.token.as_bytes())).then_some(()).ok_or(Denial::Token)
    }
}

fn text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_action_needs_all_three() {
        let gate = Gate::new();
        let act = |host: &str, origin: &str, token: &str| {
            let mut headers = HeaderMap::new();
            headers.insert(HOST, host.parse().unwrap());
            headers.insert(ORIGIN, origin.parse().unwrap());
            headers.insert(AUTHORIZATION, format!("Bearer {token}").parse().unwrap());
            gate.may_act(&headers, IpAddr::from([192, 0, 2, 1]))
        };
        for host in ["127.0.0.1:80", "localhost:9", "[::1]:80", "192.0.2.1"] {
            assert_eq!(act(host, &format!("http://{host}"), gate.token()), Ok(()));
        }
        for host in
            ["", "example.org", "localhost.example.org", "127.0.0.1.example.org", "192.0.2.2"]
        {
            assert_eq!(act(host, &format!("http://{host}"), gate.token()), Err(Denial::Host));
        }
        for origin in ["", "null", "http://localhost:81", "http://example.org", "localhost:80"] {
            assert_eq!(act("localhost:80", origin, gate.token()), Err(Denial::Origin));
        }
        for token in ["", &gate.token()[1..], Gate::new().token()] {
            assert_eq!(act("localhost", "http://localhost", token), Err(Denial::Token));
        }
    }
}
