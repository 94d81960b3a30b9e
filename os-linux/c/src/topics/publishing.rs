//! Publishing and subscribing.

use std::ffi::c_void;

use transom_c_core::arguments::{self, Out};
use transom_c_core::calls::{Outcome, done};
use transom_c_core::{Status, status};
use transom_topics::Publisher;

use super::objects::{Found, Member, Object, UNKNOWN, failure};
use super::samples::{NO_LOAN, Sample, SampleLoan, check_cut};
use crate::backend::duration;
use crate::failure::guard_setup;

fn with(publisher: Member, call: impl FnOnce(&mut Publisher) -> Outcome) -> Status {
    guard_setup(|| match Found::new(publisher)?.get() {
        Object::Publisher(publisher) => call(publisher),
        _ => Err(UNKNOWN),
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_publisher_publish(
    publisher: Member,
    payload: *const c_void,
    len: usize,
    timeout: u64,
) -> Status {
    with(publisher, |publisher| {
        // SAFETY: the C caller lends it for the call.
        let payload = unsafe { &*arguments::bytes(payload, len)? };
        done(
            publisher
                .ready(duration(timeout))
                .and_then(|()| publisher.publish(payload))
                .map_err(failure),
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_publisher_loan(
    publisher: Member,
    len: usize,
    timeout: u64,
    loan: Out<SampleLoan>,
) -> Status {
    with(publisher, |publisher| {
        let out = loan.required()?;
        publisher.ready(duration(timeout)).map_err(failure)?;
        let mut loan = publisher.loan(len).map_err(failure)?;
        out.put(SampleLoan::new(&raw mut *loan, loan.header_bytes_mut()));
        Ok(status::OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_publisher_publish_loan(publisher: Member, len: usize) -> Status {
    with(publisher, |publisher| {
        let mut loan = publisher.pending().ok_or(NO_LOAN)?;
        loan.truncate(len);
        done(check_cut(len, loan.len()).map(|()| loan.publish()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_publisher_subscribers(publisher: Member) -> Status {
    with(publisher, |publisher| Ok(publisher.subscribers() as Status))
}

#[unsafe(no_mangle)]
extern "C" fn transom_subscriber_recv(
    subscriber: Member,
    timeout: u64,
    sample: Out<Sample>,
) -> Status {
    guard_setup(|| {
        let (to, mut found) = (Sample::prepare(sample)?, Found::new(subscriber)?);
        let Object::Subscriber(subscriber) = found.get() else { return Err(UNKNOWN) };
        let sample = subscriber.recv_timeout(duration(timeout)).map_err(failure)?;
        Sample::deliver(&to, Object::Sample(sample), 0)
    })
}
