//! Channels, whose packets cross a link as messages. Rank 0 is the host.

use std::collections::VecDeque;

use fastrand::Rng;
use transom_core::endpoint::OpId;
use transom_patterns::channel::{
    Channel, Conversation, End, Error, Event, Host, MAX_PACKET, Queues, Server,
};

use crate::node::Node;
use crate::payload::{assert_same, pattern};

const LOG: usize = 0;
const ECHO: usize = 1;
/// Far more than the firmware has room for.
const LONG: usize = 5000;
/// Short ones share a packet, and long ones take several.
const LENGTHS: [usize; 9] = [0, 1, 8, 8, 43, 44, 45, 2000, 3];

/// The send of a packet. A side never waits for it without a receive, since both may be sending.
#[derive(Default)]
struct Carrier {
    send: Option<OpId>,
}

impl Carrier {
    /// Sends packets until one comes.
    async fn exchange(&mut self, node: &mut Node, outgoing: &mut VecDeque<Vec<u8>>) -> Vec<u8> {
        let other = node.other();
        let receive = node.post_recv(other, MAX_PACKET);
        while !node.is_done(receive) {
            if let Some(send) = self.send.take_if(|&mut op| node.is_done(op)) {
                node.finish([send]).await;
            }
            self.send = self.send.or_else(|| Some(node.post_send(other, &outgoing.pop_front()?)));
            node.until(|node| self.send.into_iter().chain([receive]).find(|&op| node.is_done(op)))
                .await;
        }
        let mut done = node.wait(receive).await;
        done.bytes.truncate(done.result.unwrap().len);
        done.bytes
    }
}

pub async fn an_unread_conversation_holds_up_no_other(node: &mut Node) {
    let mut rng = Rng::with_seed(node.seed);
    let [limit, window] = [[48, 128, 1024], [16, 250, 2048]].map(|all| all[rng.usize(..3)]);
    if node.rank == 0 { host(node, limit).await } else { firmware(node, limit, window).await }
}

async fn host(node: &mut Node, limit: usize) {
    let (mut host, mut carrier, mut outgoing) =
        (Host::new(LONG), Carrier::default(), VecDeque::new());
    let (mut names, mut begun, mut echoes) = (Vec::new(), Vec::new(), 0);
    loop {
        if let Some(log) = host.open(LOG) {
            host.send(log, pattern(0, LONG)).unwrap();
            host.close(log, false);
        }
        if let Some(echo) = host.open(ECHO) {
            LENGTHS.iter().for_each(|&len| host.send(echo, pattern(len as u64, len)).unwrap());
        }
        host.transmit(limit, |header, payload| {
            outgoing.push_back([&header, payload].concat());
            true
        });
        let packet = carrier.exchange(node, &mut outgoing).await;
        match host.receive(&packet) {
            _ if packet.is_empty() => break,
            Some(Event::Offered { name, .. }) => names.push(name),
            Some(Event::Part(client, part)) => {
                let Some(message) = part.gather(&mut begun) else { continue };
                assert_same(&message, &pattern(LENGTHS[echoes] as u64, LENGTHS[echoes]));
                echoes += 1;
                if echoes == LENGTHS.len() {
                    host.close(client, false);
                }
            }
            event => assert!(matches!(event, None | Some(Event::Welcomed)), "{event:?}"),
        }
    }
    assert_eq!((names, echoes), (vec![b"log".into(), b"echo".into()], LENGTHS.len()));
    node.finish(carrier.send).await;
}

/// Reads the log only once the echo's client has closed. An empty message then ends the case.
async fn firmware(node: &mut Node, limit: usize, window: usize) {
    let mut storage = [LOG, ECHO].map(|_| ([Conversation::UNUSED], vec![0; window]));
    let mut table = storage.each_mut().map(|(all, buffer)| Channel::new(all, buffer));
    let (mut server, mut link) = (Server::new(&mut table), Queues::new(usize::MAX, limit));
    server.offer(LOG, "log").and(server.offer(ECHO, "echo")).unwrap();
    let (mut carrier, mut buffer, mut message) = (Carrier::default(), [0; 40], Vec::new());
    for channel in [ECHO, LOG] {
        let (mut client, mut messages) = (None, 0);
        loop {
            client = client.or_else(|| server.accept(&mut link, channel).ok());
            match client.map(|it| (it, server.read(&mut link, it, &mut buffer))) {
                Some((client, Ok(piece))) if channel == ECHO => {
                    let written =
                        server.write(&mut link, client, &buffer[..piece.len], piece.is_last);
                    assert_eq!(written, Ok(piece.len));
                    messages += usize::from(piece.is_last);
                }
                Some((_, Ok(piece))) => {
                    message.extend(&buffer[..piece.len]);
                    messages += usize::from(piece.is_last);
                }
                Some((_, Err(Error::Ended(End::Closed)))) => break,
                Some((_, Err(error))) if error != Error::WouldBlock => panic!("{error}"),
                _ if server.take_moved() => {}
                _ => link.incoming.push_back(carrier.exchange(node, &mut link.outgoing).await),
            }
        }
        assert_eq!(messages, [1, LENGTHS.len()][channel]);
    }
    assert_same(&message, &pattern(0, LONG));
    node.finish(carrier.send).await;
    node.send(node.other(), &[]).await;
}
