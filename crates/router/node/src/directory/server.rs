//! Answers directory requests, one on each DirPort connection or BEGIN_DIR stream.

use std::convert::Infallible;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flate2::Compression;
use flate2::bufread::ZlibEncoder;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::header::{
    ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, HeaderValue, IF_MODIFIED_SINCE,
};
use hyper::service::service_fn;
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use pqntor_directory::{Cache, MAX_DESCRIPTOR_LEN, Query, check_clock};
use tokio::net::TcpListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::ABSENCES_PATH;
use super::authority::Upload;
use super::state::{State, TICK, off_thread};
use super::transport::Stream;

/// Asks that a request for the consensus be held until there is a newer one.
pub(super) const HOLD_HEADER: &str = "x-pqntor-hold";
/// For how long.
pub(super) const HOLD: Duration = Duration::from_secs(25);
/// How long either side waits for the other's next step.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
/// How long a request and its answer may take in all.
pub(super) const MAX_EXCHANGE: Duration = Duration::from_secs(300);

/// Bounds what requests can tie up.
pub(super) struct Capacity {
    requests: Semaphore,
    answer_bytes: Arc<Semaphore>,
}

impl Default for Capacity {
    fn default() -> Self {
        let answer_bytes = Arc::new(Semaphore::new(MAX_ANSWER_BYTES));
        Self { requests: Semaphore::new(MAX_REQUESTS), answer_bytes }
    }
}

pub(super) async fn listen(state: Arc<State>, listener: TcpListener) {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                stream.set_nodelay(true).ok();
                connections.spawn(serve(state.clone(), stream));
            }
            // Most likely the process is out of descriptors, and some will be closed.
            Err(_) => sleep(TICK).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

pub(super) async fn serve(state: Arc<State>, stream: impl Stream + 'static) {
    let Ok(_permit) = state.capacity.requests.try_acquire() else { return };
    let service = service_fn(|request| {
        let state = state.clone();
        async move {
            Ok::<_, Infallible>(
                answer(&state, request).await.unwrap_or_else(Refusal::into_response),
            )
        }
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MAX_HEAD_LEN);
    // Stock tor knows `Content-Encoding` in no other letter case.
    http.title_case_headers(true).keep_alive(false).half_close(true);
    if let Ok(Err(cause)) =
        timeout(MAX_EXCHANGE, http.serve_connection(TokioIo::new(stream), service)).await
    {
        tracing::debug!("A directory request failed: {cause}");
    }
}

/// Makes a peer's text fit for a log or a status line.
pub(super) fn printable(text: &str) -> String {
    text.chars().take(300).map(|c| if c.is_ascii_graphic() { c } else { ' ' }).collect()
}

/// Room for a held request from each relay, and as many again from clients.
const MAX_REQUESTS: usize = 2 * pqntor_directory::MAX_RELAYS;
const MAX_ANSWER_BYTES: usize = 48 << 20;
/// Stock tor names up to 500 digests in a URL.
const MAX_HEAD_LEN: usize = 32 << 10;
/// Stock tor sends an extra-info document of up to 50,000 bytes behind its descriptor.
const MAX_UPLOAD_LEN: usize = MAX_DESCRIPTOR_LEN + 50_000;

type Answer = Result<Response<Full<Bytes>>, Refusal>;

/// Stock tor logs the reason in the status line, and ignores the body.
struct Refusal(StatusCode, String);

impl Refusal {
    fn new(status: StatusCode, reason: &str) -> Self {
        Self(status, printable(reason))
    }

    fn busy() -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "Directory busy, try again later")
    }

    fn into_response(self) -> Response<Full<Bytes>> {
        let Self(status, reason) = self;
        let mut response = Response::new(format!("{reason}\n").into());
        *response.status_mut() = status;
        if let Ok(phrase) = ReasonPhrase::try_from(reason) {
            response.extensions_mut().insert(phrase);
        }
        response
    }
}

/// The body of an answer, which holds its share of the memory for answers until it is sent.
struct Counted {
    bytes: Vec<u8>,
    _share: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

async fn answer(state: &State, request: Request<Incoming>) -> Answer {
    let (head, body) = request.into_parts();
    match (&head.method, head.uri.path()) {
        (&Method::POST, "/tor/") => receive(state, body).await,
        (&Method::GET, ABSENCES_PATH) => Ok(Response::new(state.absences.to_json().into())),
        (&Method::GET, path) => get(state, path, &head.headers).await,
        _ => Err(Refusal::new(StatusCode::BAD_REQUEST, "Bad request")),
    }
}

async fn get(state: &State, path: &str, headers: &HeaderMap) -> Answer {
    let not_found = || Refusal::new(StatusCode::NOT_FOUND, "Not found");
    let (path, has_suffix) = path.strip_suffix(".z").map_or((path, false), |path| (path, true));
    let query =
        state.own_id.get().and_then(|id| Query::from_path(path, *id)).ok_or_else(not_found)?;
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let since =
        header(IF_MODIFIED_SINCE).and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
    let deflate =
        header(ACCEPT_ENCODING).map_or(has_suffix, |accepted| accepted.contains("deflate"));

    let mut documents = state.documents.subscribe();
    if headers.contains_key(HOLD_HEADER) {
        let has_news = |cache: &Option<Arc<Cache>>| {
            cache.as_ref().is_some_and(|it| is_news(it, &query, since))
        };
        timeout(HOLD, documents.wait_for(has_news)).await.ok();
    }
    let cache = documents.borrow().clone();
    let cache = cache.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "No consensus yet"))?;
    let length: usize = cache.answer(&query).iter().map(|document| document.len()).sum();
    if length == 0 {
        return Err(not_found());
    }
    if !is_news(&cache, &query, since) {
        return Err(Refusal::new(StatusCode::NOT_MODIFIED, "Not modified"));
    }
    let share = state.capacity.answer_bytes.clone();
    let share = share.try_acquire_many_owned(length.try_into().unwrap_or(u32::MAX));
    let _share = share.map_err(|_| Refusal::busy())?;
    let body =
        off_thread(move || Counted { bytes: encode(&cache.answer(&query), deflate), _share });

    let mut response = Response::new(Bytes::from_owner(body.await).into());
    let encoding = if deflate { "deflate" } else { "identity" };
    response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static(encoding));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    Ok(response)
}

fn is_news(cache: &Cache, query: &Query, since: Option<Timestamp>) -> bool {
    let Query::Consensus(flavor) = query else { return true };
    cache.consensus(*flavor).is_some_and(|held| Some(held.lifetime().valid_after) > since)
}

fn encode(documents: &[&str], deflate: bool) -> Vec<u8> {
    let text = documents.concat().into_bytes();
    if !deflate {
        return text;
    }
    let mut packed = Vec::new();
    let mut encoder = ZlibEncoder::new(&text[..], Compression::default());
    encoder.read_to_end(&mut packed).expect("reading from memory cannot fail");
    packed
}

async fn receive(state: &State, body: Incoming) -> Answer {
    let bad = |reason: &str| Refusal::new(StatusCode::BAD_REQUEST, reason);
    let authority = state.uploads.get().ok_or_else(|| bad("This relay is no authority"))?;
    if check_clock(state.now()).is_err() {
        return Err(Refusal::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "The authority's clock is not set",
        ));
    }
    let share = state.capacity.answer_bytes.try_acquire_many(MAX_UPLOAD_LEN as u32);
    let _share = share.map_err(|_| Refusal::busy())?;
    let body = match timeout(PATIENCE, Limited::new(body, MAX_UPLOAD_LEN).collect()).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(_)) => {
            return Err(bad(&format!("The upload is cut short, or over {MAX_UPLOAD_LEN} bytes")));
        }
        Err(_) => return Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "The upload is too slow")),
    };
    let text = String::from_utf8(body.into()).map_err(|_| bad("The upload is not UTF-8"))?;
    let (verdict, judged) = oneshot::channel();
    authority.try_send(Upload { text, verdict }).map_err(|_| Refusal::busy())?;
    match judged.await.map_err(|_| Refusal::busy())? {
        Ok(()) => Ok(Response::default()),
        Err(cause) => Err(bad(&cause.to_string())),
    }
}
