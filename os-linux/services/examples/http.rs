//! hyper over Transom: `cargo run --example http`.
//!
//! Only the lines that listen and connect differ from the same program on Unix sockets.

use std::error::Error;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper::{Request, Response, client, server};
use hyper_util::rt::TokioIo;
use transom_linux::{AsyncListener, AsyncStream};

async fn shout(request: Request<Incoming>) -> hyper::Result<Response<Full<Bytes>>> {
    let body = request.into_body().collect().await?.to_bytes();
    Ok(Response::new(body.to_ascii_uppercase().into()))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let name = format!("http-{}", std::process::id());

    let listener = AsyncListener::bind(&name)?; // UnixListener::bind(&name)?
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let builder = server::conn::http1::Builder::new();
            tokio::spawn(builder.serve_connection(TokioIo::new(stream), service_fn(shout)));
        }
    });

    let stream = AsyncStream::connect(&name).await?; // UnixStream::connect(&name).await?
    let (mut sender, connection) = client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    for words in [1, 1_000_000] {
        let request = Request::post("/").body(Full::<Bytes>::from("hello ".repeat(words)))?;
        sender.ready().await?;
        let response = sender.send_request(request).await?;
        let (status, body) = (response.status(), response.collect().await?.to_bytes());
        assert!(body == "HELLO ".repeat(words));
        println!("{status}, {} bytes", body.len());
    }
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
