//! `/metrics`, `/healthz` and `/readyz`.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use warpwatch_export::prometheus;

use super::hub::Hub;

/// Every IPv6 address includes every IPv4 one, and on a node without IPv6 means just those.
pub async fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(error) if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != io::ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        outcome => outcome,
    }
}

pub fn routes(hub: Arc<Hub>) -> Router {
    Router::new()
        .route("/", get(async || "warpwatch serves /metrics, /healthz and /readyz\n"))
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .with_state(hub)
}

async fn metrics(State(hub): State<Arc<Hub>>) -> Response {
    // One at a time and off this thread, so that many scrapes cost no more memory and delay no health check.
    static TURN: Semaphore = Semaphore::const_new(1);
    let turn = TURN.acquire().await;
    let render = move || {
        let _turn = turn;
        prometheus::render(&hub.snapshot())
    };
    match tokio::task::spawn_blocking(render).await {
        Ok(text) => ([(CONTENT_TYPE, prometheus::CONTENT_TYPE)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

async fn readiness(State(hub): State<Arc<Hub>>) -> (StatusCode, String) {
    (if hub.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, hub.describe_health())
}
