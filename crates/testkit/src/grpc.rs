//! Just enough gRPC on a Unix socket to stand in for a kubelet or a device plugin.
//!
//! Messages are put together from field numbers, so that they share nothing with the agent's own definitions.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use futures::{StreamExt, stream};
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{UnixListener, UnixStream};

pub enum Reply {
    Message(Vec<u8>),
    /// The first message of a stream that never ends.
    Stream(Vec<u8>),
    Failure(tonic::Code),
}

/// A string or a nested message.
pub fn field(number: u32, contents: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoded = Vec::new();
    prost::encoding::bytes::encode(number, &contents.as_ref().to_vec(), &mut encoded);
    encoded
}

/// `answer` gets the method's name.
pub async fn serve(listener: UnixListener, answer: impl Fn(&str) -> Reply + Send + Sync + 'static) {
    let answer = Arc::new(answer);
    while let Ok((connection, _)) = listener.accept().await {
        let answer = answer.clone();
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let reply = answer(request.uri().path().rsplit('/').next().unwrap_or_default());
            async move { request.into_body().collect().await.map(|_| respond(reply)) }
        });
        tokio::spawn(
            hyper::server::conn::http2::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(connection), service),
        );
    }
}

/// Whether the call succeeded.
pub async fn call(socket: &Path, method: &str, message: &[u8]) -> Option<bool> {
    let connection = TokioIo::new(UnixStream::connect(socket).await.ok()?);
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), connection).await.ok()?;
    tokio::spawn(connection);
    let request = Request::post(format!("http://localhost{method}")).header("content-type", "application/grpc");
    let response = sender.send_request(request.body(Body::from(framed(message))).ok()?).await.ok()?;
    Some(response.into_body().collect().await.ok()?.trailers()?.get("grpc-status")? == "0")
}

fn framed(message: &[u8]) -> Bytes {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat().into()
}

fn respond(reply: Reply) -> Response<Body> {
    let end = |code: tonic::Code| {
        Frame::trailers(HeaderMap::from_iter([(http::HeaderName::from_static("grpc-status"), (code as i32).into())]))
    };
    let frames = match reply {
        Reply::Message(message) => stream::iter([Frame::data(framed(&message)), end(tonic::Code::Ok)]).boxed(),
        Reply::Stream(message) => stream::iter([Frame::data(framed(&message))]).chain(stream::pending()).boxed(),
        Reply::Failure(code) => stream::iter([end(code)]).boxed(),
    };
    let body = Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>)));
    Response::builder().header("content-type", "application/grpc").body(body).expect("a valid header")
}
