//! The shared functions, as symbols of a library.

/// Defines every function that `transom.h` has for both platforms, on this
/// [`Backend`](crate::Backend). Each is the one in [`calls`](crate::calls), with `transom_` before
/// its name and the endpoint before its arguments.
#[macro_export]
macro_rules! export {
    ($backend:ty) => {
        const _: () = {
            use ::core::ffi::{c_char, c_void};

            use $crate::arguments::{In, Out};
            use $crate::calls::{self, Handler, Look};
            use $crate::records::*;
            use $crate::{Backend, Status};

            #[unsafe(no_mangle)]
            extern "C" fn transom_version() -> *const c_char {
                calls::version()
            }

            #[unsafe(no_mangle)]
            extern "C" fn transom_status_text(status: Status) -> *const c_char {
                calls::status_text(status)
            }

            #[unsafe(no_mangle)]
            extern "C" fn transom_index(id: u64) -> usize {
                calls::index(id)
            }

            $crate::export! { @each $backend, enter:
                fn send(to: In<To>, bytes: *const c_void, len: usize, timeout: u64);
                fn recv(
                    filter: In<Filter>, buffer: *mut c_void, len: usize, timeout: u64,
                    message: Out<Message>
                );
                fn try_send(to: In<To>, bytes: *const c_void, len: usize);
                fn try_recv(
                    filter: In<Filter>, buffer: *mut c_void, len: usize, message: Out<Message>
                );
                fn peek(filter: In<Filter>, message: Out<Message>);
                fn claim(filter: In<Filter>, message: Out<Message>, claim: Out<Filter>);
                fn discard(filter: In<Filter>, message: Out<Message>);
                fn flush(peer: PeerId, timeout: u64);
                fn post_send(to: In<To>, bytes: *const c_void, len: usize, op: Out<OpId>);
                fn post_recv(filter: In<Filter>, buffer: *mut c_void, len: usize, op: Out<OpId>);
                fn post_send_vectored(to: In<To>, list: *const Buffer, count: usize, op: Out<OpId>);
                fn post_recv_vectored(
                    filter: In<Filter>, list: *const Buffer, count: usize, op: Out<OpId>
                );
                fn post_flush(peer: PeerId, op: Out<OpId>);
                fn post_multi_recv(
                    filter: In<Filter>, buffer: *mut c_void, len: usize, min_free: usize,
                    op: Out<OpId>
                );
                fn wait(op: OpId, timeout: u64, message: Out<Message>);
                fn cancel(op: OpId);
                fn abort(op: OpId);
                fn purge(peer: PeerId);

                fn set_handler(id: u32, handler: Handler, context: *mut c_void);
                fn clear_handler(id: u32);

                fn register(
                    memory: *mut c_void, len: usize, rights: u32, peer: PeerId, key: Out<Key>
                );
                fn withdraw(key: Key);
                fn write(at: In<At>, bytes: *const c_void, len: usize, timeout: u64);
                fn read(at: In<At>, buffer: *mut c_void, len: usize, timeout: u64);
                fn post_write(at: In<At>, bytes: *const c_void, len: usize, op: Out<OpId>);
                fn post_read(at: In<At>, buffer: *mut c_void, len: usize, op: Out<OpId>);
                fn post_write_vectored(
                    at: In<At>, list: *const Buffer, count: usize, op: Out<OpId>
                );
                fn post_read_vectored(at: In<At>, list: *const Buffer, count: usize, op: Out<OpId>);
                fn atomic(
                    at: In<At>, operation: u32, number: u32, operands: *const c_void,
                    comparands: *const c_void, former: *mut c_void, count: usize, timeout: u64
                );
                fn post_atomic(
                    at: In<At>, operation: u32, number: u32, operands: *const c_void,
                    comparands: *const c_void, former: *mut c_void, count: usize, op: Out<OpId>
                );
                fn atomic_limit(
                    peer: PeerId, operation: u32, number: u32, fetch: bool, count: Out<usize>
                );

                fn lend(peer: PeerId, len: usize, loan: Out<Loan>);
                fn loan_raw(loan: Loan, start: Out<*mut c_void>);
                fn fill(loan: Loan, bytes: *const c_void, len: usize);
                fn post_loan(to: In<To>, loan: Loan, op: Out<OpId>);
                fn give_back(loan: Loan);
                fn view_raw(view: View, start: Out<*const c_void>);
                fn view_copy(view: View, offset: usize, buffer: *mut c_void, len: usize);
                fn release(view: View);

                fn next_event(timeout: u64, event: Out<Event>);
                fn try_event(event: Out<Event>);
                fn progress();
                fn run_until(look: Look, context: *mut c_void, timeout: u64);
                fn arm();
            }

            $crate::export! { @each $backend, handling:
                fn reply(id: u32, header: u64, payload: *const c_void, len: usize);
                fn retry();
            }
        };
    };
    (@each $backend:ty, $way:ident: $(fn $name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(export_name = concat!("transom_", stringify!($name)))]
        unsafe extern "C" fn $name(endpoint: *mut Endpoint, $($argument: $type),*) -> Status {
            // SAFETY: the C caller promises what the header asks.
            <$backend>::guard(#[inline(always)] move || unsafe {
                $crate::export!(@$way $backend, endpoint, $name($($argument),*))
            })
        }
    )*};
    (@enter $backend:ty, $endpoint:ident, $name:ident($($argument:ident),*)) => {
        <$backend>::enter($endpoint, #[inline(always)] move |this| {
            calls::settle::<$backend>(calls::$name(this, $($argument),*))
        })
    };
    (@handling $backend:ty, $endpoint:ident, $name:ident($($argument:ident),*)) => {
        calls::$name(<$backend>::handling($endpoint)?, $($argument),*)
    };
}
