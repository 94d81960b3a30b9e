//! Payloads that share buffers, which fill upwards in a stream and downwards in an exchange.

use fastrand::Rng;
use transom_linux::{Config, Geometry};
use transom_tests::payload::{assert_same, pattern};

use crate::support::{PATIENCE, link, name};

#[test]
fn none_overwrites_another_and_none_keeps_its_buffer() {
    // The smaller pools have one buffer, and buffers that no whole number of payloads fills.
    for (buffer_count, buffer_size) in [(64, 16 << 10), (1, 8192), (2, 4160), (3, 6208)] {
        let config = Config::new().geometry(Geometry {
            line: 64,
            buffer_count,
            buffer_size,
            ..Config::GEOMETRY
        });
        let name = name();
        let (mut client, mut server) =
            (config.clone().open().unwrap(), config.bind(&name).unwrap());
        let (to_server, to_client) = link(&mut client, &mut server, &name);
        let (mut rng, mut buffer) = (Rng::with_seed(buffer_size.into()), [0; 4160]);
        for round in 0..3000 {
            let mut sent = Vec::new();
            for _ in 0..rng.usize(1..12) {
                if rng.bool() {
                    server.within(PATIENCE).send(to_client, &[]).unwrap();
                    client.within(PATIENCE).recv(&mut []).unwrap();
                }
                let len = rng.choice([113..1024, 1024..2049, 1024..1025, 2049..4161]).unwrap();
                let message = pattern(rng.u64(..), rng.usize(len));
                match client.try_send(to_server, &message) {
                    Ok(()) => sent.push(message),
                    Err(error) => assert!(!sent.is_empty(), "{error} in round {round}"),
                }
            }
            for message in sent {
                let len = server.within(PATIENCE).recv(&mut buffer).unwrap().len;
                assert_same(&buffer[..len], &message);
            }
        }
    }
}
