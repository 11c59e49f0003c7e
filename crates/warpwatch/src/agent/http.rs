//! `/metrics`, the health checks, and what `top` and `explain` ask for.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::extract::{ConnectInfo, State};
use axum::http::header::{CONTENT_TYPE, USER_AGENT};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use warpwatch_export::prometheus;
use warpwatch_model::Observation;
use warpwatch_process::cgroup_statistics;

use super::hub::Hub;
use super::scrapers::Scrapers;

const LONGEST_USER_AGENT: usize = 128;

struct Server {
    hub: Arc<Hub>,
    scrapers: Arc<Mutex<Scrapers>>,
    own_address: IpAddr,
    cgroups: PathBuf,
}

/// Every IPv6 address includes every IPv4 one, and on a node without IPv6 means just those.
pub async fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    match TcpListener::bind(address).await {
        Err(error) if address.ip() == Ipv6Addr::UNSPECIFIED && error.kind() != io::ErrorKind::AddrInUse => {
            TcpListener::bind((Ipv4Addr::UNSPECIFIED, address.port())).await
        }
        outcome => outcome,
    }
}

/// `cgroups` is the node's `/sys/fs/cgroup`.
pub async fn serve(listener: TcpListener, hub: Arc<Hub>, cgroups: PathBuf) -> io::Result<()> {
    let server = Server { hub, scrapers: Arc::default(), own_address: listener.local_addr()?.ip(), cgroups };
    let routes = Router::new()
        .route("/", get(async || "warpwatch serves /metrics, /healthz and /readyz\n"))
        .route("/metrics", get(metrics))
        .route("/healthz", get(async || "ok\n"))
        // dcgm-exporter's.
        .route("/health", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route(Observation::ROUTE, get(observation))
        .with_state(Arc::new(server));
    axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).await
}

async fn metrics(
    State(server): State<Arc<Server>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
) -> Response {
    let program = headers.get(USER_AGENT).into_iter().flat_map(|name| name.as_bytes()).take(LONGEST_USER_AGENT);
    let scraper = (peer.ip(), program.copied().collect());
    let render = move |server: &Server, scrapers: &mut Scrapers| {
        let mut snapshot = server.hub.snapshot();
        scrapers.summarize(scraper, &mut snapshot);
        server.hub.compat().add_scraped(&mut snapshot);
        ([(CONTENT_TYPE, prometheus::CONTENT_TYPE)], prometheus::render(&snapshot)).into_response()
    };
    in_turn(server, render).await
}

/// Not for the network: it has pids, cgroups and the reasons of faults, which `/metrics` leaves out.
async fn observation(
    State(server): State<Arc<Server>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    uri: Uri,
) -> Response {
    if !is_local(peer.ip(), server.own_address) {
        return (StatusCode::FORBIDDEN, "only for warpwatch's own commands on this node\n").into_response();
    }
    let render = move |server: &Server, _: &mut Scrapers| {
        let (mut observation, processes) = server.hub.observation();
        if uri.query() == Some(Observation::WITH_CGROUPS) {
            let statistics = cgroup_statistics(&server.cgroups, &Vec::from_iter(processes.iter().map(Arc::as_ref)));
            observation.members.iter_mut().zip(statistics).for_each(|(members, own)| members.cgroup = own);
        }
        let json = serde_json::to_vec(&observation).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        ([(CONTENT_TYPE, "application/json")], json).into_response()
    };
    in_turn(server, render).await
}

fn is_local(peer: IpAddr, own: IpAddr) -> bool {
    peer.to_canonical().is_loopback() || peer == own
}

/// One at a time and off this thread, so that many requests cost no more memory and delay no health check.
async fn in_turn(
    server: Arc<Server>,
    render: impl FnOnce(&Server, &mut Scrapers) -> Response + Send + 'static,
) -> Response {
    let mut scrapers = server.scrapers.clone().lock_owned().await;
    let rendered = tokio::task::spawn_blocking(move || render(&server, &mut scrapers)).await;
    rendered.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

async fn readiness(State(server): State<Arc<Server>>) -> (StatusCode, String) {
    (if server.hub.is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, server.hub.describe_health())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_and_the_listeners_own_address_are_local() {
        for (peer, own, expected) in [
            ("::ffff:127.0.0.1", "::", true),
            ("::1", "::", true),
            ("192.0.2.5", "192.0.2.5", true),
            ("::ffff:192.0.2.6", "::", false),
            ("192.0.2.6", "192.0.2.5", false),
        ] {
            assert_eq!(is_local(peer.parse().unwrap(), own.parse().unwrap()), expected, "{peer}");
        }
    }
}
