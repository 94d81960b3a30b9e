//! An address vector. It only holds names: an endpoint connects when it first needs a peer.

use std::collections::{BTreeSet, HashMap};

use crate::abi::*;
use crate::address::Address;
use crate::error::{Code, Result};

struct Member {
    address: Address,
    /// What completions give as its source.
    source: fi_addr_t,
    /// How often it has been inserted.
    uses: usize,
}

#[derive(Default)]
pub struct Vector {
    members: Vec<Option<Member>>,
    /// A table hands out its lowest free index.
    free: BTreeSet<usize>,
    by_name: HashMap<String, usize>,
    pub endpoints: Vec<usize>,
    /// Whether a member is no source until it has been given an id.
    needs_ids: bool,
}

impl Vector {
    pub fn new(needs_ids: bool) -> Self {
        Self { needs_ids, ..Self::default() }
    }
    pub fn set_id(&mut self, addr: fi_addr_t, id: fi_addr_t) -> Result {
        self.address(addr)?;
        self.members[addr as usize].iter_mut().for_each(|member| member.source = id);
        Ok(())
    }
    pub fn insert(&mut self, address: Address, user_id: Option<fi_addr_t>) -> fi_addr_t {
        let index = *self.by_name.entry(address.peer_name()).or_insert_with(|| {
            self.free.pop_first().unwrap_or_else(|| {
                self.members.push(None);
                self.members.len() - 1
            })
        });
        let source = if self.needs_ids { FI_ADDR_NOTAVAIL } else { index as fi_addr_t };
        let member =
            self.members[index].get_or_insert(Member { address: address.clone(), source, uses: 0 });
        // A service that has started again has another name on the network.
        member.address = address;
        (member.source, member.uses) = (user_id.unwrap_or(member.source), member.uses + 1);
        index as fi_addr_t
    }

    /// Undoes one insertion. Returns whether it was the last.
    pub fn remove(&mut self, addr: fi_addr_t) -> Result<bool> {
        self.address(addr)?;
        let last = self.members[addr as usize].take_if(|member| {
            member.uses -= 1;
            member.uses == 0
        });
        let Some(last) = last else { return Ok(false) };
        self.by_name.remove(&last.address.peer_name());
        Ok(self.free.insert(addr as usize))
    }

    pub fn address(&self, addr: fi_addr_t) -> Result<&Address> {
        let member = usize::try_from(addr).ok().and_then(|index| self.members.get(index)?.as_ref());
        member.map(|member| &member.address).ok_or(Code(FI_EINVAL))
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn source(&self, name: &str) -> Option<fi_addr_t> {
        Some(self.members[self.find(name)?].as_ref()?.source)
    }
}
