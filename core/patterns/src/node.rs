//! Topics and calls for firmware, in plain untagged messages.
//!
//! Firmware shares no pool with the processes of its host. It declares *ports* to a gateway there,
//! which publishes, subscribes and serves on its behalf. [`Node`] is the firmware's side. It does no
//! I/O: give it each message that comes, and send what it asks for.
//!
//! ```
//! use transom_patterns::node::{Event, Node, PREFIX, Port};
//!
//! const PORTS: [Port; 2] = [Port::subscriber("setpoint", 4), Port::server("double", 1)];
//!
//! /// Handles the message of `len` bytes that has come into `buffer`.
//! fn serve(node: &mut Node, buffer: &mut [u8; 64], len: usize, mut send: impl FnMut(&[u8])) {
//!     match node.receive(&buffer[..len]) {
//!         Some(Event::Sample { bytes, .. }) => println!("the setpoint is {bytes:?}"),
//!         Some(Event::Request { call, .. }) => {
//!             buffer[PREFIX] = buffer[PREFIX].wrapping_mul(2);
//!             buffer[..PREFIX].copy_from_slice(&call.reply());
//!             send(&buffer[..len]);
//!         }
//!         _ => {}
//!     }
//!     while let Some(len) = node.transmit(buffer) {
//!         send(&buffer[..len]);
//!     }
//! }
//!
//! let (mut node, mut buffer, mut sent) = (Node::new(&PORTS), [0; 64], 0);
//! buffer[..PREFIX].copy_from_slice(&transom_patterns::node::HELLO);
//! serve(&mut node, &mut buffer, PREFIX, |_| sent += 1);
//! assert_eq!(sent, 2);
//! ```
//!
//! Each message is a prefix of [`PREFIX`] bytes and a body.

/// The length of a [`Prefix`].
pub const PREFIX: usize = 8;
/// The most ports of a node.
pub const MAX_PORTS: usize = 32;
/// The message with which a gateway begins.
#[doc(hidden)]
pub const HELLO: [u8; PREFIX] = Prefix { kind: Kind::HELLO, port: 0, value: 0 }.to_bytes();

const MARK: u8 = 0xf7;
/// The words before the names in a declaration.
const FIXED: usize = 12;

/// What a message is. One of an unknown kind is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Kind(u8);

impl Kind {
    /// To the node: the ports that it has declared are closed, and it is to declare them.
    pub const HELLO: Self = Self(1);
    /// From the node: a [`Port`] that publishes. The value is its history.
    pub const PUBLISHER: Self = Self(2);
    /// From the node: a port that subscribes. The value is its depth.
    pub const SUBSCRIBER: Self = Self(3);
    /// From the node: the same, and publishers wait for it.
    pub const LOSSLESS: Self = Self(4);
    /// From the node: a port that answers calls.
    pub const SERVER: Self = Self(5);
    /// Either way: a sample. To the node, the value is how many were dropped before it.
    pub const SAMPLE: Self = Self(6);
    /// From the node: it has taken a sample, and the port may get the next.
    pub const TAKEN: Self = Self(7);
    /// To the node: a request. The value names the call.
    pub const REQUEST: Self = Self(8);
    /// From the node: the reply to the call that the value names.
    pub const REPLY: Self = Self(9);
    /// From the node: that call gets no reply.
    pub const DECLINE: Self = Self(10);
    /// To the node: a port could not be opened, or has met another type. The body says why.
    pub const REFUSED: Self = Self(11);
}

/// The start of each message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct Prefix {
    /// What the message is.
    pub kind: Kind,
    /// The port's index.
    pub port: u8,
    /// What the kind says.
    pub value: u32,
}

impl Prefix {
    /// Its bytes.
    pub const fn to_bytes(self) -> [u8; PREFIX] {
        let [a, b, c, d] = self.value.to_le_bytes();
        [MARK, self.kind.0, self.port, 0, a, b, c, d]
    }

    /// Splits a message into prefix and body, unless it is not of this protocol.
    pub fn parse(message: &[u8]) -> Option<(Self, &[u8])> {
        let (&[MARK, kind, port, _, a, b, c, d], body) = message.split_first_chunk()? else {
            return None;
        };
        Some((Self { kind: Kind(kind), port, value: u32::from_le_bytes([a, b, c, d]) }, body))
    }
}

/// A publisher, subscriber or server that a node declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port<'a> {
    /// Which of them it is.
    #[doc(hidden)]
    pub kind: Kind,
    /// The topic or service.
    pub name: &'a str,
    /// A publisher's history, or a subscriber's depth.
    pub count: u32,
    /// The longest sample or request that the node takes. Longer ones are dropped, or go unanswered.
    pub limit: u32,
    /// The name and size of the payload and the header, or of the request and the reply. An empty
    /// name is the default: bytes of any length, and no header.
    pub types: [(&'a str, u32); 2],
}

impl<'a> Port<'a> {
    const fn new(kind: Kind, name: &'a str, count: u32, limit: u32) -> Self {
        Self { kind, name, count, limit, types: [("", 0); 2] }
    }

    /// A publisher that keeps the last `history` samples for those who join later.
    pub const fn publisher(topic: &'a str, history: u32) -> Self {
        Self::new(Kind::PUBLISHER, topic, history, 0)
    }

    /// A subscriber to the newest sample of up to `limit` bytes, its header included.
    pub const fn subscriber(topic: &'a str, limit: u32) -> Self {
        Self::new(Kind::SUBSCRIBER, topic, 1, limit)
    }

    /// A subscriber to every sample, for which publishers wait.
    pub const fn lossless(topic: &'a str, limit: u32) -> Self {
        Self::new(Kind::LOSSLESS, topic, 1, limit)
    }

    /// A server for requests of up to `limit` bytes.
    pub const fn server(service: &'a str, limit: u32) -> Self {
        Self::new(Kind::SERVER, service, 0, limit)
    }

    /// Has the gateway keep so many samples for a subscriber.
    pub const fn depth(self, count: u32) -> Self {
        Self { count, ..self }
    }

    /// Sets the [`types`](Self::types). A sample's header comes before its payload, with no gap.
    pub const fn typed(self, first: (&'a str, u32), second: (&'a str, u32)) -> Self {
        Self { types: [first, second], ..self }
    }

    /// The length of its declaration, for which the buffer of [`Node::transmit`] needs room.
    pub const fn declaration_len(&self) -> usize {
        PREFIX + FIXED + self.name.len() + self.types[0].0.len() + self.types[1].0.len() + 2
    }

    fn declare(&self, port: u8, buffer: &mut [u8]) -> Option<usize> {
        let [(first, first_size), (second, second_size)] = self.types;
        let prefix = Prefix { kind: self.kind, port, value: self.count }.to_bytes();
        let words = [self.limit, first_size, second_size].map(u32::to_le_bytes);
        let (name, first, second) = (self.name.as_bytes(), first.as_bytes(), second.as_bytes());
        let parts: [&[u8]; 7] = [&prefix, words.as_flattened(), name, &[0], first, &[0], second];
        let message = buffer.get_mut(..self.declaration_len())?;
        message.iter_mut().zip(parts.into_iter().flatten()).for_each(|(to, from)| *to = *from);
        Some(message.len())
    }

    /// The port that a message declares, unless it is malformed or no declaration.
    #[doc(hidden)]
    pub fn parse(Prefix { kind, value: count, .. }: Prefix, body: &'a [u8]) -> Option<Self> {
        let (fixed, names) = body.split_first_chunk::<FIXED>()?;
        let [limit, first, second] =
            <[_; 3]>::try_from(fixed.as_chunks().0).ok()?.map(u32::from_le_bytes);
        let mut names = str::from_utf8(names).ok()?.split('\0');
        let (name, types) = (names.next()?, [(names.next()?, first), (names.next()?, second)]);
        matches!(kind, Kind::PUBLISHER | Kind::SUBSCRIBER | Kind::LOSSLESS | Kind::SERVER)
            .then_some(Self { kind, name, count, limit, types })
    }
}

/// A call that awaits its answer. Calls may be answered in any order.
#[derive(Debug, PartialEq, Eq)]
#[must_use = "the caller waits until its deadline"]
pub struct Call(Prefix);

impl Call {
    /// What goes before the bytes of the reply.
    pub const fn reply(self) -> [u8; PREFIX] {
        Prefix { kind: Kind::REPLY, ..self.0 }.to_bytes()
    }

    /// The whole message that fails the call.
    pub const fn decline(self) -> [u8; PREFIX] {
        Prefix { kind: Kind::DECLINE, ..self.0 }.to_bytes()
    }
}

/// What a message has brought. `port` is an index into the node's ports.
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Event<'m> {
    /// A gateway has come. Calls from before it need no answer.
    Connected,
    /// A sample, and how many were dropped just before it.
    Sample { port: u8, dropped: u32, bytes: &'m [u8] },
    /// A request.
    Request { port: u8, call: Call, bytes: &'m [u8] },
    /// A port could not be opened, or has met another type. `why` is text, cut to the port's limit.
    Refused { port: u8, why: &'m [u8] },
}

/// The firmware's side of the conversation with a gateway.
#[derive(Debug)]
pub struct Node<'a> {
    ports: &'a [Port<'a>],
    /// How many ports have been declared, or `None` without a gateway.
    declared: Option<u8>,
    /// A bit for each port whose last sample is still to be acknowledged.
    taken: u32,
}

impl<'a> Node<'a> {
    /// A node that waits for a gateway. Ports beyond [`MAX_PORTS`] are never declared.
    pub const fn new(ports: &'a [Port<'a>]) -> Self {
        Self { ports, declared: None, taken: 0 }
    }

    /// Takes a message from the gateway. Then [`transmit`](Self::transmit).
    pub fn receive<'m>(&mut self, message: &'m [u8]) -> Option<Event<'m>> {
        let (prefix @ Prefix { kind, port, value }, bytes) = Prefix::parse(message)?;
        if kind == Kind::HELLO {
            (self.declared, self.taken) = (Some(0), 0);
            return Some(Event::Connected);
        }
        match (kind, self.declared_kind(port)?) {
            (Kind::SAMPLE, Kind::SUBSCRIBER | Kind::LOSSLESS) => {
                self.taken |= 1 << (usize::from(port) % MAX_PORTS);
                Some(Event::Sample { port, dropped: value, bytes })
            }
            (Kind::REQUEST, Kind::SERVER) => {
                Some(Event::Request { port, call: Call(prefix), bytes })
            }
            (Kind::REFUSED, _) => Some(Event::Refused { port, why: bytes }),
            _ => None,
        }
    }

    fn declared_kind(&self, port: u8) -> Option<Kind> {
        self.ports.get(usize::from(port)).filter(|_| Some(port) < self.declared).map(|it| it.kind)
    }

    /// Writes the next message that must be sent, and returns its length. Nothing more is declared
    /// while the buffer is shorter than the next [declaration](Port::declaration_len).
    ///
    /// A subscriber gets its next sample only after this, and so gets the newest of that moment.
    pub fn transmit(&mut self, buffer: &mut [u8]) -> Option<usize> {
        if self.taken != 0 {
            let port = self.taken.trailing_zeros() as u8;
            *buffer.first_chunk_mut()? = Prefix { kind: Kind::TAKEN, port, value: 0 }.to_bytes();
            self.taken &= self.taken - 1;
            return Some(PREFIX);
        }
        let next = self.declared.filter(|&next| usize::from(next) < MAX_PORTS)?;
        let len = self.ports.get(usize::from(next))?.declare(next, buffer)?;
        self.declared = Some(next + 1);
        Some(len)
    }

    /// What goes before the bytes of a sample, or `None` while no gateway knows of this publisher.
    pub fn sample(&self, port: u8) -> Option<[u8; PREFIX]> {
        let prefix = Prefix { kind: Kind::SAMPLE, port, value: 0 };
        (self.declared_kind(port)? == Kind::PUBLISHER).then_some(prefix.to_bytes())
    }

    /// Notes that the link or the conversation has ended.
    pub fn disconnect(&mut self) {
        (self.declared, self.taken) = (None, 0);
    }
}
