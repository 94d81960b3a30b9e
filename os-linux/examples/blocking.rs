//! An echo server and its client, with blocking calls: `cargo run --example blocking`.

use std::error::Error;
use std::time::Duration;

use transom_linux::Endpoint;

fn server(name: &str) -> Result<(), Box<dyn Error + Send + Sync>> {
    let mut server = Endpoint::bind(name)?;
    let mut buffer = [0; 1024];
    let message = server.recv(&mut buffer)?;
    server.send(message.peer, &buffer[..message.len])?;
    Ok(())
}

fn main() -> Result<(), Box<dyn Error + Send + Sync>> {
    let name = format!("blocking-{}", std::process::id());
    std::thread::scope(|scope| {
        // Another process would do the same. Either side may start first.
        let serving = scope.spawn(|| server(&name));

        let mut client = Endpoint::new()?;
        let server = client.connect(&name)?;
        client.send(server, b"hello")?;
        let mut buffer = [0; 1024];
        let reply = client.within(Duration::from_secs(10)).recv(&mut buffer)?;
        println!("the server said {:?}", str::from_utf8(&buffer[..reply.len])?);

        serving.join().expect("the server does not panic")
    })
}
