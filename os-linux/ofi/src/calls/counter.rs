//! Counters.

use std::ffi::c_int;

use super::handles::{Counter, Domain, OwnCounter as Own};
use super::object::{Place, closing, head, table};
use super::support::{Out, give_wait_object};
use crate::abi::*;
use crate::domain;
use crate::error::{Code, require};
use crate::resources::{self, Source, Waiter};
type Cntr = *mut fid_cntr;

pub static BASE: fi_ops = fi_ops { control: Some(control), ..closing(close) };
static OPS: fi_ops_cntr = fi_ops_cntr {
    size: size_of::<fi_ops_cntr>(),
    read: Some(read),
    readerr: Some(readerr),
    add: Some(add),
    set: Some(set),
    wait: Some(wait),
    adderr: Some(adderr),
    seterr: Some(seterr),
};

fn counts(domain: &mut domain::Domain, index: usize) -> [u64; 2] {
    domain.progress(Source::Counter(index), false);
    domain.resources.counters[index].counts
}

unsafe extern "C" fn read(counter: Cntr) -> u64 {
    // SAFETY: the counter is open.
    unsafe { Counter::own(counter).place.with(counts)[0] }
}

unsafe extern "C" fn readerr(counter: Cntr) -> u64 {
    let read = |domain: &mut domain::Domain, index: usize| {
        domain.resources.counters[index].untold = 0;
        counts(domain, index)[1]
    };
    // SAFETY: the counter is open.
    unsafe { Counter::own(counter).place.with(read) }
}

/// # Safety
/// The counter is open.
unsafe fn change(counter: Cntr, change: impl FnOnce(&mut resources::Counter)) -> Result<(), Code> {
    // SAFETY: the caller vouches for it.
    unsafe {
        Counter::own(counter).place.with(|it, index| change(&mut it.resources.counters[index]))
    };
    Ok(())
}

entries! {
    pub fn open(domain: *mut fid_domain, attr: *mut fi_cntr_attr, to: *mut Cntr, context: Out) -> c_int {
        let attr = attr.as_ref().ok_or(Code(FI_EINVAL))?;
        require(attr.flags == 0, FI_EBADFLAGS)?;
        require(attr.events == FI_CNTR_EVENTS_COMP, FI_ENOSYS)?;
        let waiter = Waiter::new(attr.wait_obj)?;
        let counter = resources::Counter::new(waiter.clone());
        let place = Domain::own(domain).add(|domain| domain.resources.counters.insert(counter));
        let record = fid_cntr { fid: head(FI_CLASS_CNTR, context, &BASE), ops: table(&OPS) };
        Counter::give(record, Own { place, waiter }, to);
        Ok(())
    }

    fn close(counter: *mut fid) -> c_int {
        Counter::own(counter).place.control(|it, index| it.close_source(Source::Counter(index)))?;
        Counter::free(counter);
        Ok(())
    }

    fn control(counter: *mut fid, command: c_int, to: Out) -> c_int {
        give_wait_object(Counter::own(counter).waiter.fd(), command, to)
    }

    fn add(counter: Cntr, value: u64) -> c_int {
        change(counter, |it| it.add(false, value))
    }

    fn adderr(counter: Cntr, value: u64) -> c_int {
        change(counter, |it| it.add(true, value))
    }

    fn set(counter: Cntr, value: u64) -> c_int {
        change(counter, |it| it.counts[0] = value)
    }

    fn seterr(counter: Cntr, value: u64) -> c_int {
        change(counter, |it| (it.counts[1], it.untold) = (value, 0))
    }

    fn wait(counter: Cntr, threshold: u64, timeout: c_int) -> c_int {
        let Own { place: Place { domain, index }, waiter } = Counter::own(counter);
        let mut known = None;
        let ended = domain.block((Source::Counter(*index), waiter), timeout, |domain| {
            // Without the background thread, this call would have been the one to find its errors.
            let counter = &mut domain.resources.counters[*index];
            let untold = std::mem::take(&mut counter.untold);
            let known = *known.get_or_insert(counter.counts[1].wrapping_sub(untold));
            let [done, failed] = counts(domain, *index);
            (done >= threshold || failed != known).then_some(done >= threshold)
        });
        require(ended?.ok_or(Code(FI_ETIMEDOUT))?, FI_EAVAIL)
    }
}
