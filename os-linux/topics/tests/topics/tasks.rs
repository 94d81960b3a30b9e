//! The same on tokio.

use std::time::Duration;

use tokio::time::timeout;
use transom_topics::{Async, AsyncClient, Error, Service, Topic};

use crate::support::*;

const BRIEF: Duration = Duration::from_millis(5);

#[tokio::test]
async fn a_publisher_and_a_lossless_subscriber_share_one_thread() {
    let topic = Topic::new(&name()).depth(8).lossless(true).max_depth(8);
    let mut subscriber = Async::new(topic.subscriber().unwrap()).unwrap();
    assert!(timeout(BRIEF, subscriber.recv()).await.is_err());
    let mut publisher = Async::new(topic.publisher().unwrap()).unwrap();
    tokio::spawn(async move {
        for number in 0..500 {
            publisher.publish(&numbered(number, 8 + number as usize)).await.unwrap();
        }
    });
    for number in 0..500 {
        assert_eq!(
            number_of(&timeout(PATIENCE, subscriber.recv()).await.unwrap().unwrap()),
            number
        );
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn more_tasks_than_calls_share_a_client_before_its_server_starts() {
    let service = Service::new(&name());
    let client = AsyncClient::new(service.client().unwrap()).unwrap();
    assert!(matches!(client.call(b"", BRIEF).await, Err(Error::Absent(_))));
    let call = |number| {
        let client = client.clone();
        tokio::spawn(async move { client.call(&numbered(number, 200), PATIENCE).await })
    };
    let calls: Vec<_> = (0..1000).map(call).collect();
    let mut server = Async::new(service.server().unwrap()).unwrap();
    tokio::spawn(async move {
        loop {
            let request = server.recv().await.unwrap();
            tokio::spawn(async move {
                tokio::time::sleep(BRIEF).await;
                let reply = numbered(number_of(&request) * 2, 300);
                request.reply(&reply).unwrap();
            });
        }
    });
    for (number, call) in (0..).zip(calls) {
        assert_eq!(number_of(&call.await.unwrap().unwrap()), number * 2);
    }
}

#[tokio::test]
async fn a_call_ends_by_its_deadline_by_being_dropped_or_with_its_server() {
    let service = Service::new(&name());
    let mut server = Async::new(service.server().unwrap()).unwrap();
    let client = AsyncClient::new(service.client().unwrap()).unwrap();
    assert!(matches!(client.call(b"slow", BRIEF).await, Err(Error::TimedOut)));
    let mut held = vec![server.recv().await.unwrap()];
    // More than can be open, so each must have been cancelled.
    for _ in 0..300 {
        tokio::select! {
            _ = client.call(b"dropped", PATIENCE) => panic!("nobody has answered"),
            request = server.recv() => held.push(request.unwrap()),
        }
    }
    let close = async move { server.recv().await.unwrap() };
    let (reply, _request) = tokio::join!(client.call(b"last", PATIENCE), close);
    assert!(matches!(reply, Err(Error::ServerGone)));
}
