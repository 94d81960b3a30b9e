//! Clients, servers and requests.

use std::ffi::c_void;
use std::time::Duration;

use transom_c_core::arguments::{self, Out};
use transom_c_core::calls::{Outcome, done};
use transom_c_core::{Failure, Status, status};
use transom_topics::{self as topics, Client, Error, Request};

use super::objects::{Found, Member, Object, SampleId, UNKNOWN, failure};
use super::samples::{CallId, NO_LOAN, Sample, SampleLoan, check_cut};
use crate::backend::duration;
use crate::credentials::Credentials;
use crate::failure::guard_setup;

fn with(client: Member, call: impl FnOnce(&mut Client) -> Outcome) -> Status {
    guard_setup(|| match Found::new(client)?.get() {
        Object::Client(client) => call(client),
        _ => Err(UNKNOWN),
    })
}

fn ended(to: &Out<Sample>, call: topics::CallId, reply: Result<topics::Sample, Error>) -> Outcome {
    to.put(Sample::none(call.to_bits()));
    Sample::deliver(to, Object::Sample(reply.map_err(failure)?), call.to_bits())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_client_call(
    client: Member,
    request: *const c_void,
    len: usize,
    timeout: u64,
    reply: Out<Sample>,
) -> Status {
    with(client, |client| {
        let to = Sample::prepare(reply)?;
        // SAFETY: the C caller lends it for the call.
        let request = unsafe { &*arguments::bytes(request, len)? };
        let call = client.start(request, duration(timeout)).map_err(failure)?;
        ended(&to, call, client.wait(call))
    })
}

/// # Safety
/// `request` has `len` bytes.
unsafe fn start(
    how: fn(&mut Client, &[u8], Duration) -> Result<topics::CallId, Error>,
    client: Member,
    (request, len): (*const c_void, usize),
    timeout: u64,
    call: Out<CallId>,
) -> Status {
    with(client, |client| {
        let call = call.required()?;
        // SAFETY: the caller vouches for them.
        let id = how(client, unsafe { &*arguments::bytes(request, len)? }, duration(timeout));
        done(id.map(|id| call.put(id.to_bits())).map_err(failure))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_client_start(
    client: Member,
    request: *const c_void,
    len: usize,
    timeout: u64,
    call: Out<CallId>,
) -> Status {
    // SAFETY: the C caller lends it for the call.
    unsafe { start(Client::start, client, (request, len), timeout, call) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_client_try_start(
    client: Member,
    request: *const c_void,
    len: usize,
    timeout: u64,
    call: Out<CallId>,
) -> Status {
    // SAFETY: the C caller lends it for the call.
    unsafe { start(Client::try_start, client, (request, len), timeout, call) }
}

#[unsafe(no_mangle)]
extern "C" fn transom_client_loan(
    client: Member,
    len: usize,
    timeout: u64,
    loan: Out<SampleLoan>,
) -> Status {
    with(client, |client| {
        let out = loan.required()?;
        let mut loan = client.loan(len, duration(timeout)).map_err(failure)?;
        out.put(SampleLoan::without_header(&raw mut *loan));
        Ok(status::OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_client_send_loan(client: Member, len: usize, call: Out<CallId>) -> Status {
    with(client, |client| {
        let (call, mut loan) = (call.required()?, client.pending().ok_or(NO_LOAN)?);
        loan.truncate(len);
        done(check_cut(len, loan.len()).map(|()| call.put(loan.send().to_bits())))
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_client_wait(client: Member, call: CallId, reply: Out<Sample>) -> Status {
    let call = topics::CallId::from_bits(call);
    with(client, |client| ended(&Sample::prepare(reply)?, call, client.wait(call)))
}

#[unsafe(no_mangle)]
extern "C" fn transom_client_wait_any(client: Member, timeout: u64, reply: Out<Sample>) -> Status {
    with(client, |client| {
        let to = Sample::prepare(reply)?;
        let (call, reply) = client.wait_any(duration(timeout)).or(Err(status::PENDING))?;
        ended(&to, call, reply)
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_client_cancel(client: Member, call: CallId) -> Status {
    with(client, |client| {
        client.cancel(topics::CallId::from_bits(call));
        Ok(status::OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_server_recv(server: Member, timeout: u64, request: Out<Sample>) -> Status {
    guard_setup(|| {
        let (to, mut found) = (Sample::prepare(request)?, Found::new(server)?);
        let Object::Server(server) = found.get() else { return Err(UNKNOWN) };
        let request = server.recv_timeout(duration(timeout)).map_err(failure)?;
        Sample::deliver(&to, Object::Request(request), 0)
    })
}

fn request_of(found: &mut Found) -> Result<&mut Request, Failure> {
    if let Object::Request(request) = found.get() { Ok(request) } else { Err(UNKNOWN) }
}

/// Answers with the loan, and ends the id.
fn send(found: Found) -> Outcome {
    let Object::Request(request) = found.take() else { return Err(UNKNOWN) };
    done(request.send().map_err(failure))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_request_reply(
    request: SampleId,
    reply: *const c_void,
    len: usize,
) -> Status {
    guard_setup(|| {
        let (reply, mut found) = (arguments::bytes(reply, len)?, Found::new(request)?);
        match request_of(&mut found)?.loan(len) {
            // SAFETY: the C caller lends it for the call. If it is the request, that has not moved.
            Ok(loan) => unsafe { loan.as_mut_ptr().copy_from(reply.cast(), len) },
            Err(error @ (Error::WrongLength { .. } | Error::TooLong(_))) => {
                return Err(failure(error));
            }
            Err(error) => {
                drop(found.take());
                return Err(failure(error));
            }
        }
        send(found)
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_request_loan(request: SampleId, len: usize, loan: Out<SampleLoan>) -> Status {
    guard_setup(|| {
        let (out, mut found) = (loan.required()?, Found::new(request)?);
        let loan = request_of(&mut found)?.loan(len).map_err(failure);
        done(loan.map(|loan| out.put(SampleLoan::without_header(loan))))
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_request_send_loan(request: SampleId, len: usize) -> Status {
    guard_setup(|| {
        let mut found = Found::new(request)?;
        let request = request_of(&mut found)?;
        if !request.has_loan() {
            return Err(NO_LOAN);
        }
        request.truncate(len);
        check_cut(len, request.split().1.len())?;
        send(found)
    })
}

#[unsafe(no_mangle)]
extern "C" fn transom_request_credentials(request: SampleId, who: Out<Credentials>) -> Status {
    guard_setup(|| {
        who.required()?.put(Some(request_of(&mut Found::new(request)?)?.credentials()).into());
        Ok(status::OK)
    })
}
