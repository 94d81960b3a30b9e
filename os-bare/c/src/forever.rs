//! Sends and receives without a timeout, which link no code to give a transfer up. The header picks
//! them where the compiler knows the timeout.

use core::ffi::c_void;

use transom_c_core::arguments::{In, Out};
use transom_c_core::records::{Endpoint, FOREVER, Filter, Message, To};
use transom_c_core::{Backend, Status, calls};

use crate::call::Call;

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_send_forever(
    endpoint: *mut Endpoint,
    to: In<To>,
    bytes: *const c_void,
    len: usize,
) -> Status {
    // SAFETY: the caller promises what the header asks.
    Call::guard(move || unsafe {
        Call::enter(endpoint, move |call| calls::send(call, to, bytes, len, FOREVER))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn transom_recv_forever(
    endpoint: *mut Endpoint,
    filter: In<Filter>,
    buffer: *mut c_void,
    len: usize,
    message: Out<Message>,
) -> Status {
    // SAFETY: as above.
    Call::guard(move || unsafe {
        Call::enter(endpoint, move |call| calls::recv(call, filter, buffer, len, FOREVER, message))
    })
}
