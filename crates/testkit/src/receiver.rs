//! An OTLP receiver on loopback that answers as a test tells it to. One port serves gRPC and HTTP.

use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use opentelemetry_proto::tonic::collector::logs::v1::logs_service_server::{LogsService, LogsServiceServer};
use opentelemetry_proto::tonic::collector::logs::v1::{ExportLogsServiceRequest, ExportLogsServiceResponse};
use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_server::{
    MetricsService, MetricsServiceServer,
};
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsPartialSuccess, ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tonic::Code;
use tonic_types::{ErrorDetails, StatusExt};

use crate::{LogRecord, Pki, Points, Span};

const LARGEST_REQUEST: usize = 4 << 20;

#[derive(Clone, Debug, Default)]
pub enum Answer {
    #[default]
    Accept,
    /// A partial success.
    Reject {
        points: i64,
        message: &'static str,
    },
    /// 503 or UNAVAILABLE, perhaps with the seconds to wait.
    Busy(Option<u64>),
    /// 400 or INVALID_ARGUMENT.
    Refuse(&'static str),
    Unauthorized,
    Silence,
}

#[derive(Default)]
struct Record {
    answer: Answer,
    requests: Vec<HeaderMap>,
    points: Points,
    logs: Vec<LogRecord>,
    traces: Vec<ExportTraceServiceRequest>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Record>>);

pub struct Receiver {
    pub endpoint: String,
    shared: Shared,
    runtime: Option<Runtime>,
}

impl Receiver {
    pub fn plain() -> Self {
        Self::start(None)
    }

    pub fn with_tls(pki: &Pki, require_client_certificate: bool) -> Self {
        Self::start(Some(pki.acceptor(require_client_certificate).expect("usable certificates")))
    }

    pub fn answer(&self, answer: Answer) {
        self.shared.lock().answer = answer;
    }

    /// The headers of each request so far, whatever it was answered.
    pub fn requests(&self) -> Vec<HeaderMap> {
        self.shared.lock().requests.clone()
    }

    /// From the requests that were answered with success, oldest first.
    pub fn points(&self) -> Points {
        self.shared.lock().points.clone()
    }

    /// As [`Self::points`], but each only once.
    pub fn take_points(&self) -> Points {
        std::mem::take(&mut self.shared.lock().points)
    }

    /// From the requests that were accepted, oldest first.
    pub fn logs(&self) -> Vec<LogRecord> {
        self.shared.lock().logs.clone()
    }

    /// From the requests over HTTP that were accepted, oldest first.
    pub fn spans(&self) -> Vec<Span> {
        Span::from_otlp(self.shared.lock().traces.clone())
    }

    fn start(tls: Option<TlsAcceptor>) -> Self {
        let shared = Shared::default();
        let grpc = MetricsServiceServer::new(shared.clone()).accept_compressed(tonic::codec::CompressionEncoding::Gzip);
        let routes = Router::new()
            .route("/v1/metrics", axum::routing::post(receive_http))
            .route_service("/opentelemetry.proto.collector.metrics.v1.MetricsService/Export", grpc)
            .route("/v1/logs", axum::routing::post(receive_http_logs))
            .route_service(
                "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
                LogsServiceServer::new(shared.clone()),
            )
            .route("/v1/traces", axum::routing::post(receive_http_traces))
            .layer(DefaultBodyLimit::max(LARGEST_REQUEST))
            .with_state(shared.clone());
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a loopback port");
        listener.set_nonblocking(true).expect("a socket");
        let endpoint =
            format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().expect("a socket"));
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime");
        runtime.spawn(async move {
            let listener = tokio::net::TcpListener::from_std(listener).expect("a socket");
            while let Ok((connection, _)) = listener.accept().await {
                let (tls, service) = (tls.clone(), TowerToHyperService::new(routes.clone()));
                tokio::spawn(async move {
                    let server = auto::Builder::new(TokioExecutor::new());
                    match tls {
                        Some(tls) => {
                            server.serve_connection(TokioIo::new(tls.accept(connection).await?), service).await
                        }
                        None => server.serve_connection(TokioIo::new(connection), service).await,
                    }
                });
            }
        });
        Self { endpoint, shared, runtime: Some(runtime) }
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        // An async test may not block.
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Record> {
        self.0.lock().expect("no panic while recording")
    }

    /// Returns whether it was accepted.
    fn receive_logs(&self, request: ExportLogsServiceRequest) -> bool {
        let mut record = self.lock();
        let accepts = matches!(record.answer, Answer::Accept);
        record.logs.extend(LogRecord::from_otlp(request).into_iter().filter(|_| accepts));
        accepts
    }

    async fn receive(
        &self,
        headers: HeaderMap,
        request: ExportMetricsServiceRequest,
    ) -> Result<ExportMetricsServiceResponse, Answer> {
        let answer = {
            let mut record = self.lock();
            record.requests.push(headers);
            if matches!(record.answer, Answer::Accept | Answer::Reject { .. }) {
                record.points.add_otlp(request);
            }
            record.answer.clone()
        };
        let partial_success = match answer {
            Answer::Accept => None,
            Answer::Reject { points, message } => {
                Some(ExportMetricsPartialSuccess { rejected_data_points: points, error_message: message.into() })
            }
            Answer::Silence => std::future::pending().await,
            failure => return Err(failure),
        };
        Ok(ExportMetricsServiceResponse { partial_success })
    }
}

async fn receive_http(State(shared): State<Shared>, headers: HeaderMap, body: Bytes) -> Response {
    let mut plain = body.to_vec();
    if headers.get("content-encoding").is_some_and(|encoding| encoding == "gzip") {
        plain.clear();
        flate2::read::GzDecoder::new(&*body).read_to_end(&mut plain).expect("gzip");
    }
    let protobuf = [("content-type", "application/x-protobuf")];
    match shared.receive(headers, Message::decode(&*plain).expect("protobuf")).await {
        Ok(response) => (protobuf, response.encode_to_vec()).into_response(),
        Err(Answer::Refuse(message)) => {
            let status = tonic_types::Status { message: message.into(), ..Default::default() };
            (StatusCode::BAD_REQUEST, protobuf, status.encode_to_vec()).into_response()
        }
        Err(Answer::Busy(Some(seconds))) => {
            (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", seconds.to_string())]).into_response()
        }
        Err(Answer::Unauthorized) => StatusCode::UNAUTHORIZED.into_response(),
        Err(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}

#[tonic::async_trait]
impl MetricsService for Shared {
    async fn export(
        &self,
        request: tonic::Request<ExportMetricsServiceRequest>,
    ) -> Result<tonic::Response<ExportMetricsServiceResponse>, tonic::Status> {
        let (metadata, _, request) = request.into_parts();
        self.receive(metadata.into_headers(), request).await.map(tonic::Response::new).map_err(|answer| match answer {
            Answer::Refuse(message) => tonic::Status::invalid_argument(message),
            Answer::Busy(Some(seconds)) => {
                let details = ErrorDetails::with_retry_info(Some(Duration::from_secs(seconds)));
                tonic::Status::with_error_details(Code::Unavailable, "busy", details)
            }
            Answer::Unauthorized => tonic::Status::unauthenticated("who are you"),
            _ => tonic::Status::unavailable("busy"),
        })
    }
}

async fn receive_http_logs(State(shared): State<Shared>, body: Bytes) -> StatusCode {
    let accepted = shared.receive_logs(Message::decode(body).expect("protobuf"));
    if accepted { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

async fn receive_http_traces(State(shared): State<Shared>, body: Bytes) -> StatusCode {
    let mut record = shared.lock();
    if !matches!(record.answer, Answer::Accept) {
        return StatusCode::SERVICE_UNAVAILABLE;
    }
    record.traces.push(Message::decode(body).expect("protobuf"));
    StatusCode::OK
}

#[tonic::async_trait]
impl LogsService for Shared {
    async fn export(
        &self,
        request: tonic::Request<ExportLogsServiceRequest>,
    ) -> Result<tonic::Response<ExportLogsServiceResponse>, tonic::Status> {
        let accepted = self.receive_logs(request.into_inner());
        accepted.then(|| tonic::Response::new(Default::default())).ok_or_else(|| tonic::Status::unavailable("busy"))
    }
}
