//! The calls about peers.

use transom_core::layout::Capabilities;
use transom_core::link::Port as _;

use super::Endpoint;
use super::peer_info::PeerInfo;
use crate::transport::address::Address;
use crate::{Counters, Credentials, End, Error, LinkError, PeerId, SetupError};

impl Endpoint {
    /// Begins a link to an endpoint that is bound now, and returns without waiting for it to accept.
    ///
    /// Sends may follow at once. The first 16 KiB of credit complete without the peer doing anything,
    /// and arrive even if this process then exits, unless the peer turns it away. An
    /// [`Event::Joined`](crate::Event::Joined) or [`Event::Left`](crate::Event::Left) gives its answer.
    /// A link without shared memory needs this process until they have arrived.
    ///
    /// It fails with [`SetupError::Busy`] while the peer has too many calls waiting, or this user as
    /// many as `ulimit -n`. Nothing has been sent then, so call it again.
    ///
    /// A window has no peer before the other side has answered. Until then this fails with
    /// [`WindowError::NoAnswer`](crate::WindowError::NoAnswer), and the window stays attached.
    /// Nor has a carrier: this fails with [`SetupError::Absent`], and goes on calling for
    /// [`connect_timeout`](crate::Config::connect_timeout).
    pub fn start_connect(&mut self, name: &str) -> Result<PeerId, SetupError> {
        match Address::parse(name)? {
            Address::Local(name) => self.driver.start_local(name, true),
            Address::Socket(name) => self.driver.start_local(name, false),
            Address::Carrier(address) => self.driver.start_call(None, address),
            Address::Either(window, line) => self.driver.start_call(Some(*window), line),
            Address::Window(address) => {
                self.driver.attach(*address, Default::default())?;
                self.driver.windows.answer(name)
            }
        }
    }

    /// This endpoint as a peer of itself.
    pub fn loopback(&mut self) -> Result<PeerId, SetupError> {
        self.driver.with_local(|local, cx| local.loopback(cx))
    }

    /// A further link to this endpoint itself, which is a peer of its own under `name`. A program
    /// that gets a sender's messages in some other way can pass them through it. They then match
    /// the same receives as all others, and [`disconnect`](Self::disconnect) tells of its end.
    ///
    /// ```
    /// let mut endpoint = transom_linux::Endpoint::new()?;
    /// let [left, right] = [endpoint.add_loopback("left")?, endpoint.add_loopback("right")?];
    /// endpoint.send(left, b"first")?;
    /// endpoint.send(right, b"second")?;
    /// assert_eq!(endpoint.recv_from(right, &mut [0; 8])?.len, 6);
    /// let message = endpoint.recv(&mut [0; 8])?;
    /// assert_eq!(endpoint.peer_name(message.peer), Some("left"));
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn add_loopback(&mut self, name: &str) -> Result<PeerId, SetupError> {
        self.driver.with_local(|local, cx| local.add_loopback(cx, name))
    }

    /// Ends the link to a peer now, and fails the operations that need it. Sends that have
    /// completed are still delivered: without shared memory, during later calls or the close. A window stays attached, for its next session.
    pub fn disconnect(&mut self, peer: PeerId) {
        self.hang_up(peer, End::Disconnected);
    }

    /// [`disconnect`](Self::disconnect), which the peer sees as a failure: [`LinkError::Reset`], or
    /// [`End::Died`] if it is of the first release or behind a socket. A byte stream's reader then
    /// knows that it has been cut short. Only shared memory still delivers the sends that have completed.
    ///
    /// ```
    /// # use transom_linux::*;
    /// let mut server = Endpoint::bind("reset-in-the-docs")?;
    /// let client = std::thread::spawn(|| {
    ///     let mut client = Endpoint::new().unwrap();
    ///     let server = client.connect("reset-in-the-docs").unwrap();
    ///     [(); 2].map(|()| client.recv_from(server, &mut [0; 8]).map(|message| message.len))
    /// });
    /// let Event::Joined(peer) = server.next_event() else { panic!() };
    /// server.send(peer, b"half")?;
    /// server.reset(peer);
    /// let got = client.join().unwrap();
    /// assert!(matches!(got, [Ok(4), Err(Error::PeerGone(_, End::Failed(LinkError::Reset)))]));
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn reset(&mut self, peer: PeerId) {
        self.hang_up(peer, End::Failed(LinkError::Reset));
    }

    fn hang_up(&mut self, peer: PeerId, end: End) {
        self.driver.release_dropped();
        self.driver.engine.hang_up(peer, end);
        self.driver.reap();
        self.driver.local.passing.forget(peer, false);
    }

    /// Stops counting a peer against [`max_clients`](crate::Config::max_clients), such as one that is
    /// only taking its last messages.
    pub fn uncount_client(&mut self, peer: PeerId) {
        self.driver.registry.clients.retain(|&client| client != peer);
    }

    /// Gives up the name, so that no new client comes. The links that are up go on.
    pub fn unbind(&mut self) {
        self.driver.unbind();
    }

    /// The peers whose sessions go on.
    pub fn peers(&self) -> impl Iterator<Item = PeerId> {
        self.driver.engine.links().map(|(peer, _)| peer)
    }

    /// Who a peer is, if it is a process on this host. The answer outlasts its session for as long
    /// as any of its messages do.
    pub fn credentials(&self, peer: PeerId) -> Option<Credentials> {
        self.driver.registry.credentials(peer)
    }

    /// The name by which a peer was reached, or the plain name that it says it has. It proves nothing,
    /// and lasts as long as its [`credentials`](Self::credentials).
    pub fn peer_name(&self, peer: PeerId) -> Option<&str> {
        self.driver.registry.name(peer)
    }

    /// The peers with this name, after accepting all that are waiting. Those that have gone are among
    /// them for as long as any of their messages last.
    ///
    /// ```
    /// use transom_linux::Endpoint;
    ///
    /// let mut server = Endpoint::bind("finder-in-the-docs")?;
    /// let mut client = Endpoint::bind("found-in-the-docs")?;
    /// let peer = client.start_connect("finder-in-the-docs")?;
    /// client.send(peer, b"bye")?;
    /// drop(client);
    ///
    /// let gone = server.peers_named("found-in-the-docs")[0];
    /// assert_eq!(server.peer_name(gone), Some("found-in-the-docs"));
    /// assert_eq!(server.recv_from(gone, &mut [0; 8])?.len, 3);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn peers_named(&mut self, name: &str) -> Vec<PeerId> {
        while !self.driver.with_local(|local, cx| local.accept_all(cx)) {}
        self.driver.registry.named(name).collect()
    }

    /// What has gone to and come from all peers, former ones included, by protocol.
    ///
    /// ```
    /// use transom_linux::{Endpoint, Protocol};
    ///
    /// let mut endpoint = Endpoint::new()?;
    /// let itself = endpoint.loopback()?;
    /// endpoint.send(itself, b"hello")?;
    /// assert_eq!(endpoint.counters().sent.by(Protocol::Inline).bytes, 5);
    /// # Ok::<(), std::io::Error>(())
    /// ```
    pub fn counters(&self) -> Counters {
        self.driver.status_file.counters()
    }

    /// What the link to a peer can do.
    pub fn peer_info(&mut self, peer: PeerId) -> Result<PeerInfo, Error> {
        let limit = self.driver.config.eager_limit;
        let link = self.driver.engine.link(peer)?;
        let stores = link.peer_capabilities().contains(Capabilities::MATCHING);
        Ok(PeerInfo {
            inline_limit: link.inline_limit().min(limit),
            inject_limit: link.frame_limit(0).min(limit),
            eager_limit: if stores { limit } else { link.frame_limit(0) },
            peer_copy: link.port().medium.peer_copy(),
            gpu: link.port().medium.gpu_status(link.peer_capabilities()),
            path: link.port().path,
            bridge: link.port().medium.counts(),
            counters: link.port_mut().counters().copied().unwrap_or_default(),
        })
    }
}
