//! The `MetricsPort`: the node's counters, for Prometheus and the dashboard.
//!
//! `docs/monitoring.md` lists the metrics.

mod collect;
mod page;
mod tcp;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;

use crate::context::{self, Context};

const MAX_CONNECTIONS: usize = 32;
/// For a request and its answer.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_HEAD_LEN: usize = 8192;
const TEXT_FORMAT: HeaderValue =
    HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");

/// Serves a `MetricsPort`. It hangs up on addresses that the policy rejects.
pub(crate) async fn listen(context: Arc<Context>, listener: TcpListener) {
    let (started, mut connections) = (Instant::now(), JoinSet::new());
    loop {
        let (tcp, address) = context::accept(&listener).await;
        while connections.try_join_next().is_some() {}
        let is_allowed = context.config().metrics_policy.allows(address.ip());
        if is_allowed && connections.len() < MAX_CONNECTIONS {
            connections.spawn(timeout(PATIENCE, serve(context.clone(), tcp, started)));
        } else {
            context.counters.refuse("metrics");
        }
    }
}

async fn serve(context: Arc<Context>, tcp: TcpStream, started: Instant) -> hyper::Result<()> {
    let service = service_fn(|request: Request<_>| {
        let context = context.clone();
        let is_scrape = matches!(*request.method(), Method::GET | Method::HEAD)
            && request.uri().path() == "/metrics";
        async move {
            let (status, text) = if is_scrape {
                match spawn_blocking(move || collect::all(&context, started)).await {
                    Ok(page) => (StatusCode::OK, page),
                    Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
                }
            } else {
                (StatusCode::NOT_FOUND, "Ask for GET /metrics.\n".into())
            };
            let mut response = Response::new(text);
            *response.status_mut() = status;
            response.headers_mut().insert(CONTENT_TYPE, TEXT_FORMAT);
            Ok::<_, Infallible>(response)
        }
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.max_buf_size(MAX_HEAD_LEN).keep_alive(false).half_close(true);
    http.serve_connection(TokioIo::new(tcp), service).await
}
