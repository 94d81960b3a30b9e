//! Who the peers are. An entry outlasts its session, until another peer takes its index.

use crate::{Credentials, PeerId};

struct Member {
    peer: PeerId,
    name: Box<str>,
    credentials: Option<Credentials>,
}

#[derive(Default)]
pub(crate) struct Registry {
    members: Vec<Option<Member>>,
    /// Those that count against `max_clients`, if that is set. Some may have gone.
    pub clients: Vec<PeerId>,
}

impl Registry {
    pub fn enter(&mut self, peer: PeerId, name: &str, credentials: Option<Credentials>) {
        self.members.resize_with(self.members.len().max(peer.index() + 1), || None);
        self.members[peer.index()] = Some(Member { peer, name: name.into(), credentials });
    }

    fn member(&self, peer: PeerId) -> Option<&Member> {
        self.members.get(peer.index())?.as_ref().filter(|member| member.peer == peer)
    }

    pub fn has(&self, peer: PeerId) -> bool {
        self.member(peer).is_some()
    }

    pub fn peers(&self) -> impl Iterator<Item = PeerId> {
        self.members.iter().flatten().map(|member| member.peer)
    }

    pub fn credentials(&self, peer: PeerId) -> Option<Credentials> {
        self.member(peer)?.credentials
    }

    pub fn name(&self, peer: PeerId) -> Option<&str> {
        Some(&*self.member(peer)?.name).filter(|name| !name.is_empty())
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = PeerId> {
        self.peers().filter(move |&peer| self.name(peer) == Some(name))
    }
}
