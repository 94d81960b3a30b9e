//! gRPC over Transom, with tonic: `cargo run --example grpc --features grpc`.
//!
//! The server takes the listener as it is. The client is that of a Unix socket, with one line changed.

use std::error::Error;

use hyper_util::rt::TokioIo;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Endpoint, Server};
use tonic::{Request, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use transom_linux::{AsyncListener, AsyncStream, Credentials};

/// Each request says who its client is.
fn only_this_process(request: Request<()>) -> Result<Request<()>, Status> {
    let client = request.extensions().get::<Option<Credentials>>().copied().flatten();
    match client.and_then(|client| client.pid) == Some(std::process::id()) {
        true => Ok(request),
        false => Err(Status::permission_denied("not for other processes")),
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let name = format!("grpc-{}", std::process::id());
    let (_reporter, health) = tonic_health::server::health_reporter();
    let service = InterceptedService::new(health, only_this_process);
    tokio::spawn(Server::builder().serve_with_incoming(service, AsyncListener::bind(&name)?));

    let connect = tower::service_fn(move |_| {
        let name = name.clone();
        async move { AsyncStream::connect(&name).await.map(TokioIo::new) } // UnixStream::connect
    });
    let channel = Endpoint::from_static("http://transom").connect_with_connector(connect).await?;
    let mut client = HealthClient::new(channel);
    for _ in 0..100 {
        let reply = client.check(HealthCheckRequest::default()).await?.into_inner();
        assert_eq!(reply.status(), ServingStatus::Serving);
    }
    println!("100 calls were answered");
    Ok(())
}
