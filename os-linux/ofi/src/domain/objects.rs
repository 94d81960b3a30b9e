//! The changes that concern several of a domain's objects.

use std::time::{Duration, Instant};

use super::state::Domain;
use crate::abi::*;
use crate::endpoint::Endpoint;
use crate::error::{Code, Result, require};
use crate::limits::{LINGER, MAX_REGIONS};
use crate::resources::{Region, Source};
use crate::settings::Cap;

/// Within this time an endpoint that makes progress notices a new link.
const NOTICE: Duration = Duration::from_millis(100);

impl Domain {
    /// Has a read of `source` make progress on an endpoint, and a sleep on it wake for that one.
    fn attach(&mut self, source: Source, index: usize) -> Result {
        if !self.resources.endpoints_of(source).contains(&index) {
            let waiter = self.resources.waiter(source);
            self.endpoints[index].descriptors().try_for_each(|fd| waiter.watch(fd))?;
            self.resources.endpoints_of(source).push(index);
        }
        Ok(())
    }

    pub fn enable(&mut self, index: usize) -> Result {
        let endpoint = &mut self.endpoints[index];
        endpoint.enable(&mut self.resources)?;
        endpoint.vector().inspect(|&vector| self.resources.vectors[vector].endpoints.push(index));
        let mut sources = endpoint.sources();
        sources.extend(self.resources.regions.counters.values().copied().map(Source::Counter));
        sources.into_iter().try_for_each(|source| self.attach(source, index))
    }

    /// Moves an endpoint's backlog for as long as anything moves. It may be for another of this domain,
    /// which no other thread can serve meanwhile.
    fn drain(&mut self, index: usize) {
        let start = Instant::now();
        let mut moved_at = start;
        while self.endpoints.len() > 1
            && self.endpoints[index].has_backlog()
            && moved_at.elapsed() < NOTICE
            && start.elapsed() < LINGER
        {
            if Endpoint::advance_all(&mut self.endpoints, &mut self.resources) {
                moved_at = Instant::now();
            }
        }
    }

    pub fn close_endpoint(&mut self, index: usize) {
        self.drain(index);
        let (endpoint, resources) = (self.endpoints.remove(index), &mut self.resources);
        let mut sources = endpoint.sources();
        sources.extend(resources.counters.iter().map(|(index, _)| Source::Counter(index)));
        for source in sources {
            endpoint.descriptors().for_each(|fd| resources.waiter(source).forget(fd));
            resources.endpoints_of(source).retain(|&other| other != index);
        }
        if let Some(vector) = endpoint.vector() {
            resources.vectors[vector].endpoints.retain(|&other| other != index);
        }
        endpoint.close(resources, &mut self.endpoints);
    }

    pub fn close_vector(&mut self, index: usize) -> Result {
        require(self.endpoints.iter().all(|(_, it)| it.vector() != Some(index)), FI_EBUSY)?;
        self.resources.vectors.remove(index);
        Ok(())
    }

    /// Closes a queue or a counter, unless an endpoint or a region is bound to it.
    pub fn close_source(&mut self, source: Source) -> Result {
        require(self.endpoints.iter().all(|(_, it)| !it.sources().contains(&source)), FI_EBUSY)?;
        require(
            self.resources.regions.counters.values().all(|&it| Source::Counter(it) != source),
            FI_EBUSY,
        )?;
        self.sleepers.retain(|sleeper| sleeper.source != source);
        match source {
            Source::Queue(index) => drop(self.resources.queues.remove(index)),
            Source::Counter(index) => drop(self.resources.counters.remove(index)),
        }
        Ok(())
    }

    pub fn register(&mut self, key: u64, region: Region) -> Result {
        let regions = &mut self.resources.regions.by_key;
        require(!regions.contains_key(&key), FI_ENOKEY)?;
        if regions.len() == MAX_REGIONS {
            Cap::Regions.hit();
            return Err(Code(FI_ENOSPC));
        }
        regions.insert(key, region);
        let mut endpoints = self.endpoints.iter_mut().filter(|(_, it)| it.is_enabled());
        let added = endpoints.try_for_each(|(_, it)| region.add_to(key, &mut it.transom));
        added.inspect_err(|_| _ = self.deregister(key))
    }

    /// Has a counter count the writes to a region.
    pub fn bind_region(&mut self, key: u64, counter: usize) -> Result {
        require(!self.resources.regions.counters.contains_key(&key), FI_EINVAL)?;
        self.resources.regions.counters.insert(key, counter);
        let enabled = self.endpoints.iter().filter(|(_, it)| it.is_enabled());
        enabled.map(|(index, _)| index).collect::<Vec<_>>().into_iter().try_for_each(|index| {
            self.endpoints[index].count_writes(key);
            self.attach(Source::Counter(counter), index)
        })
    }

    pub fn deregister(&mut self, key: u64) -> Result {
        let mut networks = self.endpoints.iter().filter_map(|(_, it)| it.network.as_ref());
        require(!networks.any(|it| it.uses_region(key)), FI_EBUSY)?;
        self.endpoints.iter_mut().for_each(|(_, it)| it.withdraw(&mut self.resources, key));
        self.resources.regions.by_key.remove(&key);
        self.resources.regions.counters.remove(&key);
        Ok(())
    }
}
