//! Another provider's shared receive context (`FI_PEER`), and the calls that its owner makes.

use std::ffi::c_int;
use std::ptr::null_mut;

use super::handles::{Domain, Endpoint, Ep, Import, transfer};
use super::object::{closing, head, table};
use super::support::{Out, refusing};
use crate::abi::*;
use crate::endpoint::Unexpected;
use crate::error::{Code, Result, require};
use crate::library::library;

pub static BASE: fi_ops = closing(close);
static OPS: fi_ops_srx_peer = fi_ops_srx_peer {
    size: size_of::<fi_ops_srx_peer>(),
    start_msg: start,
    start_tag: start,
    discard_msg: discard,
    discard_tag: discard,
};

// It is only for binding: the owner takes the receives.
static ENDPOINT: fi_ops_ep =
    refusing!(fi_ops_ep: cancel getopt setopt tx_ctx rx_ctx rx_size_left tx_size_left);
static UNTAGGED: fi_ops_msg =
    refusing!(fi_ops_msg: recv recvv recvmsg send sendv sendmsg inject senddata injectdata);
static TAGGED: fi_ops_tagged =
    refusing!(fi_ops_tagged: recv recvv recvmsg send sendv sendmsg inject senddata injectdata);

/// The owner's object in the context of a call with `FI_PEER`.
///
/// # Safety
/// `context` is null, or the record for this kind of object.
pub unsafe fn owners<T>(context: Out) -> Result<*mut T> {
    require(library().version >= version(2, 0), FI_ENOSYS)?;
    // SAFETY: the caller vouches for it.
    let object = unsafe { context.cast::<fi_peer_context<T>>().as_ref() }.map(|it| it.object);
    object.filter(|it| !it.is_null()).ok_or(Code(FI_EINVAL))
}

/// # Safety
/// As for [`Unexpected::of`]. If it `receives`, the owner has given the entry its buffers.
unsafe fn resume(entry: RxEntry, receives: bool) -> Result {
    // SAFETY: the caller vouches for the entry, which gives its message up here.
    unsafe {
        let message = Box::from_raw(Unexpected::of(entry));
        // One whose endpoint has closed has nothing left to drop.
        let Some(ep) = message.endpoint() else { return require(!receives, FI_EOPBADSTATE) };
        transfer(ep.cast(), |endpoint, resources| {
            endpoint.resume(resources, &message, receives.then_some(entry));
            endpoint.finish_resuming(resources);
            Ok(())
        })
    }
}

unsafe extern "C" fn source_of(entry: RxEntry) -> fi_addr_t {
    // SAFETY: the owner passes entries that wait in its queue.
    unsafe {
        let Some(message) = Unexpected::of(entry).as_ref() else { return FI_ADDR_UNSPEC };
        let source = message.endpoint().and_then(|ep| {
            Endpoint::own(ep).control(|domain, index| {
                domain.resources.vectors[domain.endpoints[index].vector()?].source(&message.sender)
            })
        });
        source.unwrap_or(FI_ADDR_UNSPEC)
    }
}

/// Has an owner look again at the messages whose senders it did not know.
///
/// # Safety
/// The context is open, and this thread is not in the domain.
pub unsafe fn renumber(context: *mut fid_peer_srx) {
    // SAFETY: the caller vouches for both.
    unsafe { ((*(*context).owner_ops).foreach_unspec_addr)(context, source_of) }
}

entries! {
    pub fn open(domain: *mut fid_domain, attr: *mut fi_rx_attr, to: *mut Ep, context: Out) -> c_int {
        require(attr.as_ref().is_some_and(|attr| attr.op_flags & FI_PEER != 0), FI_ENOSYS)?;
        let theirs = owners::<fid_peer_srx>(context)?;
        (*theirs).peer_ops = &OPS;
        let (ops, msg, tagged) = (table(&ENDPOINT), table(&UNTAGGED), table(&TAGGED));
        let fid = head(FI_CLASS_SRX_CTX, null_mut(), &BASE);
        let record = fid_ep { fid, ops, msg, tagged, ..std::mem::zeroed() };
        Import::give(record, (Domain::own(domain).shared.clone(), theirs), to);
        Ok(())
    }

    fn close(import: *mut fid) -> c_int {
        Import::free(import);
        Ok(())
    }

    fn start(entry: RxEntry) -> c_int {
        resume(entry, true)
    }

    fn discard(entry: RxEntry) -> c_int {
        resume(entry, false)
    }
}
