//! A key-value service on tokio, whose clients come and go: `cargo run --example store`.
//!
//! A request's tag is its verb, its remote data is the key, and its payload is the value. Each
//! client has a task, so one that stalls holds up no other. What a client has put goes when it does.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use tokio::task::JoinSet;
use transom_linux::{AsyncEndpoint, Config, Error, Event, Filter, PeerId, To};

const PUT: u64 = 1;
const GET: u64 = 2;
const DONE: u64 = 3;
const REFUSED: u64 = 4;
/// A longer value takes no memory here, and gets its sender disconnected.
const MAX_VALUE: usize = 1 << 20;

type Table = Arc<Mutex<HashMap<u64, (PeerId, Arc<[u8]>)>>>;

/// Answers one client until it has gone, and all that it sent has been received.
async fn answer(endpoint: &AsyncEndpoint, client: PeerId, table: &Table) -> Result<(), Error> {
    loop {
        let (value, request) = endpoint.recv_vec(Filter::ANY_TAG.peer(client), MAX_VALUE).await?;
        let reply = match (request.tag, request.data) {
            (PUT, Some(key)) => {
                table.lock().unwrap().insert(key, (client, value.into()));
                Some(Arc::default())
            }
            (GET, Some(key)) => table.lock().unwrap().get(&key).map(|(_, value)| value.clone()),
            _ => None,
        };
        let to = To::new(client).tag(if reply.is_some() { DONE } else { REFUSED });
        endpoint.send(to, &reply.unwrap_or_default()).await?;
    }
}

/// Serves until the endpoint is closed.
async fn serve(endpoint: AsyncEndpoint, table: Table) {
    let mut clients = JoinSet::new();
    while let Ok(event) = endpoint.next_event().await {
        while clients.try_join_next().is_some() {}
        let Event::Joined(client) = event else { continue };
        let (endpoint, table) = (endpoint.clone(), table.clone());
        clients.spawn(async move {
            let _ = answer(&endpoint, client, &table).await;
            // Messages that nobody will receive would keep the client's place taken.
            endpoint.forget(client);
            table.lock().unwrap().retain(|_, (owner, _)| *owner != client);
        });
    }
    clients.join_all().await;
}

/// One client's whole life. It could as well be a process of its own.
async fn visit(name: String, key: u64) -> io::Result<()> {
    let endpoint = AsyncEndpoint::open()?;
    let store = endpoint.connect(&name).await?;
    let ask = async |verb, value: &[u8]| {
        endpoint.send(To::new(store).tag(verb).data(key), value).await?;
        endpoint.recv_vec(Filter::ANY_TAG.peer(store), MAX_VALUE).await
    };
    let value = vec![key as u8; 1 << (key % 19)];
    assert_eq!(ask(GET, &[]).await?.1.tag, REFUSED);
    assert_eq!(ask(PUT, &value).await?.1.tag, DONE);
    if key.is_multiple_of(5) {
        // It leaves without its answer.
        return Ok(endpoint.send(To::new(store).tag(GET).data(key), &[]).await?);
    }
    assert!(ask(GET, &[]).await?.0 == value);
    Ok(())
}

#[tokio::main]
async fn main() -> io::Result<()> {
    const VISITS: u64 = 1200;
    const AT_ONCE: usize = 32;
    let (name, table) = (format!("store-{}", std::process::id()), Table::default());
    // A client that floods the service then waits, and leaves room for the others.
    let endpoint = AsyncEndpoint::new(Config::new().reserve_per_peer(MAX_VALUE).bind(&name)?)?;
    let service = tokio::spawn(serve(endpoint.clone(), table.clone()));

    let mut visits = JoinSet::new();
    for key in 0..VISITS {
        if visits.len() == AT_ONCE {
            visits.join_next().await.expect("there are some")??;
        }
        visits.spawn(visit(name.clone(), key));
    }
    visits.join_all().await.into_iter().collect::<io::Result<()>>()?;

    endpoint.close().await?;
    service.await?;
    assert!(table.lock().unwrap().is_empty());
    let requests = endpoint.with(|endpoint| endpoint.counters().received.total().messages);
    println!("{VISITS} clients came and went, with {requests} requests");
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
