//! The one accept loop of the tools' servers.
//!
//! `axum::serve` is not used, as it has no limit on connections, no time-out or size limit for a
//! request's head, and leaves its connections running when it is dropped. axum does the routing.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// Accepting fails mostly for lack of file descriptors. This gives some connections time to end.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(50);

/// How many connections are served at once, and what becomes of any more.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    /// They wait in the kernel's backlog.
    QueueBeyond(usize),
    /// They are closed at once.
    CloseBeyond(usize),
}

/// The address at which a request arrived. [`serve_http`] adds it to each request's extensions.
#[derive(Clone, Copy, Debug)]
pub struct LocalAddress(pub SocketAddr);

/// Runs `handle` in a task for each connection, for ever. Dropping the future ends them all.
pub async fn serve<F>(listener: TcpListener, limit: Limit, mut handle: impl FnMut(TcpStream) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        let must_wait = matches!(limit, Limit::QueueBeyond(most) if connections.len() >= most);
        let accepted = tokio::select! {
            // Ended connections first, so that they never count against a new one.
            biased;
            Some(_) = connections.join_next() => continue,
            accepted = listener.accept(), if !must_wait => accepted,
        };
        let Ok((stream, _)) = accepted else {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        };
        if matches!(limit, Limit::CloseBeyond(most) if connections.len() >= most) {
            continue;
        }
        // Nagle's algorithm would hold back the end of a short answer.
        let _ = stream.set_nodelay(true);
        connections.spawn(handle(stream));
    }
}

/// As [`serve`], and answers HTTP/1.1 from `routes`, within the limits that `http` sets.
pub async fn serve_http(listener: TcpListener, limit: Limit, http: http1::Builder, routes: Router) {
    // This builds each handler's service once, and not for every request.
    let routes = TowerToHyperService::new(routes.with_state::<()>(()));
    let handle = move |stream: TcpStream| {
        let (http, routes) = (http.clone(), routes.clone());
        async move {
            let Ok(local) = stream.local_addr() else { return };
            let service = service_fn(move |mut request: Request<Incoming>| {
                request.extensions_mut().insert(LocalAddress(local));
                routes.call(request)
            });
            // A failure concerns only this client, which sees its connection end.
            let _ = http.serve_connection(TokioIo::new(stream), service).await;
        }
    };
    serve(listener, limit, handle).await;
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::time::timeout;

    use super::*;

    /// A server that greets each client and waits for it to leave, and one client that it serves.
    async fn occupied(limit: Limit) -> (JoinSet<()>, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut first = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let mut server = JoinSet::new();
        server.spawn(serve(listener, limit, |mut stream| async move {
            let _ = stream.write_u8(b'!').await;
            let _ = stream.read_u8().await;
        }));
        assert_eq!(first.read_u8().await.unwrap(), b'!');
        (server, first)
    }

    #[tokio::test]
    async fn a_queued_connection_is_served_once_there_is_room() {
        let (_server, first) = occupied(Limit::QueueBeyond(1)).await;
        let mut second = TcpStream::connect(first.peer_addr().unwrap()).await.unwrap();
        assert!(timeout(Duration::from_millis(50), second.read_u8()).await.is_err());
        drop(first);
        assert_eq!(second.read_u8().await.unwrap(), b'!');
    }

    #[tokio::test]
    async fn a_connection_too_many_is_closed_unserved() {
        let (_server, first) = occupied(Limit::CloseBeyond(1)).await;
        let mut second = TcpStream::connect(first.peer_addr().unwrap()).await.unwrap();
        assert!(second.read_u8().await.is_err());
    }

    #[tokio::test]
    async fn connections_end_with_their_server() {
        let (server, mut first) = occupied(Limit::QueueBeyond(1)).await;
        drop(server);
        assert!(timeout(Duration::from_secs(10), first.read_u8()).await.unwrap().is_err());
    }
}
