//! The bytes between a node and its gateway, which firmware in the field depends on.

use transom_patterns::node::{Event, HELLO, Node, Port, Prefix};

const PORTS: [Port; 3] = [
    Port::publisher("a", 2).typed(("T", 8), ("H", 4)),
    Port::lossless("b", 300).depth(5),
    Port::server("c", 16),
];

fn sent(node: &mut Node) -> Vec<Vec<u8>> {
    let mut buffer = [0; 64];
    std::iter::from_fn(|| node.transmit(&mut buffer).map(|len| buffer[..len].into())).collect()
}

#[test]
fn the_messages_are_those_of_the_guide() {
    let mut node = Node::new(&PORTS);
    assert_eq!((node.sample(0), sent(&mut node).len()), (None, 0));
    assert_eq!(node.receive(b"\xf7\x01\0\0\0\0\0\0"), Some(Event::Connected));
    assert_eq!(node.transmit(&mut [0; 24]), None);
    let declared = sent(&mut node);
    let expected: [&[u8]; 3] = [
        b"\xf7\x02\0\0\x02\0\0\0\0\0\0\0\x08\0\0\0\x04\0\0\0a\0T\0H",
        b"\xf7\x04\x01\0\x05\0\0\0\x2c\x01\0\0\0\0\0\0\0\0\0\0b\0\0",
        b"\xf7\x05\x02\0\0\0\0\0\x10\0\0\0\0\0\0\0\0\0\0\0c\0\0",
    ];
    assert_eq!(declared, expected);
    for (message, port) in expected.into_iter().zip(PORTS) {
        let parse =
            |len| Prefix::parse(&message[..len]).and_then(|(it, body)| Port::parse(it, body));
        assert_eq!(parse(message.len()), Some(port));
        assert!((0..23).all(|len| parse(len).is_none()));
    }

    assert_eq!((node.sample(0), node.sample(1)), (Some(*b"\xf7\x06\0\0\0\0\0\0"), None));
    let sample = Event::Sample { port: 1, dropped: 3, bytes: b"x" };
    assert_eq!(node.receive(b"\xf7\x06\x01\0\x03\0\0\0x"), Some(sample));
    assert_eq!(sent(&mut node), [b"\xf7\x07\x01\0\0\0\0\0"]);
    let mut call = || match node.receive(b"\xf7\x08\x02\0abcd?") {
        Some(Event::Request { port: 2, call, bytes: b"?" }) => call,
        other => panic!("{other:?}"),
    };
    assert_eq!(
        [call().reply(), call().decline()],
        [*b"\xf7\x09\x02\0abcd", *b"\xf7\x0a\x02\0abcd"]
    );
    assert_eq!(
        node.receive(b"\xf7\x0b\0\0\0\0\0\0no"),
        Some(Event::Refused { port: 0, why: b"no" })
    );
}

#[test]
fn a_message_for_no_such_port_is_ignored_and_a_new_gateway_hears_all_again() {
    let mut node = Node::new(&PORTS);
    node.receive(&HELLO);
    let declared = sent(&mut node);
    for (kind, port) in (2..=255).flat_map(|kind| [0, 1, 2, 3, 33, 255].map(|port| (kind, port))) {
        let is_known = matches!((kind, port), (6, 1) | (8, 2) | (11, 0..3));
        assert_eq!(node.receive(&[0xf7, kind, port, 0, 0, 0, 0, 0]).is_some(), is_known);
    }
    node.receive(&HELLO);
    assert_eq!((node.sample(0), sent(&mut node)), (None, declared));
    node.disconnect();
    assert_eq!(node.sample(0), None);
}
