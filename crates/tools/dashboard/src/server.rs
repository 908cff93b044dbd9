//! Serves the page, its JSON and its actions.

use std::convert::Infallible;
use std::fmt::Display;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde::Serialize;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use crate::gate::Gate;
use crate::live::Live;
use crate::{actions, runs};

const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD_LEN: usize = 16 << 10;
const MAX_ACTION_LEN: usize = 1024;
/// For a request's head, and again for the rest.
const PATIENCE: Duration = Duration::from_secs(30);

const HTML: &str = "text/html; charset=utf-8";
const JSON: &str = "application/json";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
/// A report is a file of the user's, so it gets neither scripts nor the page's origin.
const REPORT_POLICY: &str =
    "sandbox allow-downloads; default-src 'none'; style-src 'unsafe-inline'; img-src data:";

macro_rules! files {
    ($($kind:expr => $($name:literal)*;)*) => {
        &[$($((concat!("/", $name), $kind, include_str!(concat!("../web/", $name))),)*)*]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    HTML => "index.html";
    "text/css; charset=utf-8" => "style.css";
    "image/svg+xml" => "icon.svg";
    SCRIPT => "api.js" "charts.js" "circuits.js" "controls.js" "dom.js" "format.js" "layout.js"
        "main.js" "runs.js" "sky.js" "tables.js" "topology.js";
};
const COAST: &str = include_str!(concat!(env!("OUT_DIR"), "/coast.json"));

type Response = hyper::Response<Full<Bytes>>;

struct Failure(StatusCode, String);

pub async fn listen(live: Arc<Live>, gate: Gate, listener: TcpListener) {
    let (gate, mut connections) = (Arc::new(gate), JoinSet::new());
    loop {
        let accepted = listener.accept().await;
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok(_) if connections.len() >= MAX_CONNECTIONS => {}
            Ok((tcp, _)) => drop(connections.spawn(serve(live.clone(), gate.clone(), tcp))),
            // Most likely the process is out of descriptors, and some will be closed.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn serve(live: Arc<Live>, gate: Arc<Gate>, tcp: TcpStream) {
    let Ok(local) = tcp.local_addr() else { return };
    let service = service_fn(|request| async {
        let outcome = timeout(PATIENCE, route(&live, &gate, local.ip(), request)).await;
        let outcome = outcome.map_err(failure(StatusCode::SERVICE_UNAVAILABLE)).flatten();
        Ok::<_, Infallible>(outcome.unwrap_or_else(Failure::into_response))
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MAX_HEAD_LEN);
    let _ = http.serve_connection(TokioIo::new(tcp), service).await;
}

async fn route(
    live: &Arc<Live>,
    gate: &Gate,
    local: IpAddr,
    request: Request<Incoming>,
) -> Result<Response, Failure> {
    let (head, body) = request.into_parts();
    gate.may_look(&head.headers, local).map_err(failure(StatusCode::FORBIDDEN))?;
    match (head.method, head.uri.path()) {
        (Method::POST, "/api/action") => {
            gate.may_act(&head.headers, local).map_err(failure(StatusCode::FORBIDDEN))?;
            let body = Limited::new(body, MAX_ACTION_LEN).collect().await;
            let body = body.map_err(failure(StatusCode::BAD_REQUEST))?.to_bytes();
            let action = serde_json::from_slice(&body).map_err(failure(StatusCode::BAD_REQUEST))?;
            actions::perform(live, action).await.map_err(failure(StatusCode::CONFLICT))?;
            json(&live.state())
        }
        (Method::GET | Method::HEAD, path) => get(live, path).await,
        _ => Err(failure(StatusCode::METHOD_NOT_ALLOWED)("only /api/action takes a POST")),
    }
}

async fn get(live: &Live, path: &str) -> Result<Response, Failure> {
    let folder = live.subject.runs.clone();
    match path {
        "/api/state" => json(&live.state()),
        "/api/coast" => Ok(response(JSON, COAST)),
        "/api/sky" => {
            let stage = live.stage.as_ref().map(|stage| stage.lock().clone());
            json(&blocking(|| stage?.sky()).await?)
        }
        "/api/runs" => {
            let runs = blocking(move || folder.as_deref().map(runs::list).transpose()).await?;
            json(&runs.map_err(failure(StatusCode::NOT_FOUND))?)
        }
        "/" => file("/index.html"),
        _ => match path.strip_prefix("/report/").zip(folder) {
            Some((id, folder)) => report(folder, id.into()).await,
            None => file(path),
        },
    }
}

async fn report(folder: PathBuf, id: String) -> Result<Response, Failure> {
    let report = blocking(move || runs::report(&folder, &id)).await?;
    let mut response = response(HTML, report.map_err(failure(StatusCode::NOT_FOUND))?);
    let policy = HeaderValue::from_static(REPORT_POLICY);
    response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, policy);
    Ok(response)
}

fn file(path: &str) -> Result<Response, Failure> {
    let file = FILES.iter().find(|(name, ..)| *name == path);
    let &(_, kind, text) =
        file.ok_or("there is no such page").map_err(failure(StatusCode::NOT_FOUND))?;
    Ok(response(kind, text))
}

async fn blocking<T: Send + 'static>(
    job: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Failure> {
    spawn_blocking(job).await.map_err(failure(StatusCode::INTERNAL_SERVER_ERROR))
}

fn json(value: &impl Serialize) -> Result<Response, Failure> {
    let body = serde_json::to_vec(value).map_err(failure(StatusCode::INTERNAL_SERVER_ERROR))?;
    Ok(response(JSON, body))
}

fn response(kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, text)| (name, HeaderValue::from_static(text))));
    response
}

fn failure<E: Display>(status: StatusCode) -> impl Fn(E) -> Failure {
    move |cause| Failure(status, cause.to_string())
}

impl Failure {
    fn into_response(self) -> Response {
        let mut response = response("text/plain; charset=utf-8", self.1);
        *response.status_mut() = self.0;
        response
    }
}
