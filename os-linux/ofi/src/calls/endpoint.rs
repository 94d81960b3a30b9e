//! Endpoints: all but their transfers.

use std::ffi::c_int;
use std::sync::Arc;

use super::handles::{Counter, Domain, Endpoint, Ep, Import, Queue, Vector, transfer};
use super::object::{closing, has_table, head, table};
use super::support::{In, Out, give, refusing, unsupported};
use super::{atomic, counter, import, message, queue, rma, vector};
use crate::abi::*;
use crate::address::Address;
use crate::endpoint;
use crate::error::{Code, Result, require};

static BASE: fi_ops = fi_ops { bind: Some(bind), control: Some(control), ..closing(close) };
static OPS: fi_ops_ep = fi_ops_ep {
    size: size_of::<fi_ops_ep>(),
    cancel: Some(cancel),
    getopt: Some(getopt),
    setopt: Some(setopt),
    tx_ctx: unsupported(),
    rx_ctx: unsupported(),
    rx_size_left: unsupported(),
    tx_size_left: unsupported(),
};
static CM: fi_ops_cm = fi_ops_cm {
    size: size_of::<fi_ops_cm>(),
    setname: Some(setname),
    getname: Some(getname),
    getpeer: unsupported(),
    connect: unsupported(),
    listen: unsupported(),
    accept: unsupported(),
    reject: unsupported(),
    shutdown: unsupported(),
    join: unsupported(),
};
static COLLECTIVE: fi_ops_collective = refusing!(fi_ops_collective: barrier broadcast alltoall
    allreduce allgather reduce_scatter reduce scatter gather msg barrier2);

fn is_min_multi_recv(level: c_int, name: c_int) -> Result {
    require((level, name) == (FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV), FI_ENOPROTOOPT)
}

entries! {
    pub fn open(domain: *mut fid_domain, info: *mut fi_info, to: *mut Ep, context: Out) -> c_int {
        let info = info.as_ref().ok_or(Code(FI_EINVAL))?;
        let kind = info.ep_attr.as_ref().map_or(FI_EP_RDM, |attr| attr.type_);
        require(matches!(kind, FI_EP_RDM | FI_EP_UNSPEC), FI_EINVAL)?;
        let source = (!info.src_addr.is_null()).then(|| Address::read(info.src_addr, info.src_addrlen));
        let tx = info.tx_attr.as_ref().map_or(0, |attr| attr.op_flags);
        let rx = info.rx_attr.as_ref().map_or(0, |attr| attr.op_flags);
        let new = endpoint::Endpoint::new(source.transpose()?.unwrap_or_default(), info.caps, [tx, rx])?;
        let record = fid_ep {
            fid: head(FI_CLASS_EP, context, &BASE),
            ops: table(&OPS),
            cm: table(&CM),
            msg: table(&message::UNTAGGED),
            rma: table(&rma::OPS),
            tagged: table(&message::TAGGED),
            atomic: table(&atomic::OPS),
            collective: table(&COLLECTIVE),
        };
        Endpoint::give(record, Domain::own(domain).add(|domain| domain.endpoints.insert(new)), to);
        Ok(())
    }

    fn close(ep: *mut fid) -> c_int {
        Endpoint::own(ep).control(|domain, index| domain.unasked(|it| it.close_endpoint(index)));
        Endpoint::free(ep);
        Ok(())
    }

    fn bind(ep: *mut fid, other: *mut fid, flags: u64) -> c_int {
        let (own, class) = (Endpoint::own(ep), (*other).fclass as c_int);
        let (domain, place) = match class {
            FI_CLASS_AV if has_table(other, &vector::BASE) => Vector::own(other).parts(),
            FI_CLASS_CQ if has_table(other, &queue::BASE) => Queue::own(other).place.parts(),
            FI_CLASS_CNTR if has_table(other, &counter::BASE) => Counter::own(other).place.parts(),
            FI_CLASS_SRX_CTX if has_table(other, &import::BASE) => (&Import::own(other).0, 0),
            // It has no events.
            FI_CLASS_EQ => return Ok(()),
            _ => return Err(Code(FI_EINVAL)),
        };
        require(Arc::ptr_eq(&own.domain, domain), FI_EDOMAIN)?;
        own.control(|domain, index| match &mut domain.endpoints[index] {
            endpoint if endpoint.is_enabled() => Err(Code(FI_EOPBADSTATE)),
            endpoint if class == FI_CLASS_AV => endpoint.bind_vector(place),
            endpoint if class == FI_CLASS_CQ => endpoint.bind_queue(place, flags),
            endpoint if class == FI_CLASS_CNTR => endpoint.bind_counter(place, flags),
            endpoint => endpoint.bind_import(Import::own(other).1, ep),
        })
    }

    fn control(ep: *mut fid, command: c_int, argument: Out) -> c_int {
        Endpoint::own(ep).control(|domain, index| match command {
            FI_ENABLE => domain.enable(index),
            FI_GETOPSFLAG | FI_SETOPSFLAG => {
                let flags = argument.cast::<u64>().as_mut().ok_or(Code(FI_EINVAL))?;
                let now = domain.endpoints[index].default_flags(*flags, command == FI_SETOPSFLAG)?;
                *flags = if command == FI_GETOPSFLAG { now } else { *flags };
                Ok(())
            }
            _ => Err(Code(FI_ENOSYS)),
        })
    }

    fn cancel(ep: *mut fid, context: Out) {
        transfer(ep.cast(), |endpoint, resources| {
            endpoint.cancel(resources, context);
            Ok(())
        })
    }

    fn getopt(ep: *mut fid, level: c_int, name: c_int, to: Out, len: *mut usize) -> c_int {
        is_min_multi_recv(level, name)?;
        let value = Endpoint::own(ep).control(|domain, index| domain.endpoints[index].min_multi_recv);
        give(&value.to_ne_bytes(), to, len)
    }

    fn setopt(ep: *mut fid, level: c_int, name: c_int, value: In, len: usize) -> c_int {
        is_min_multi_recv(level, name)?;
        require(len == size_of::<usize>(), FI_EINVAL)?;
        let value = value.cast::<usize>().read_unaligned();
        Endpoint::own(ep).control(|domain, index| domain.endpoints[index].min_multi_recv = value);
        Ok(())
    }

    fn setname(ep: *mut fid, address: Out, len: usize) -> c_int {
        let address = Address::read(address, len)?;
        Endpoint::own(ep).control(|domain, index| domain.endpoints[index].rename(address))
    }

    fn getname(ep: *mut fid, to: Out, len: *mut usize) -> c_int {
        let address = Endpoint::own(ep).control(|domain, index| {
            domain.endpoints[index].address(&domain.resources).map(Address::to_bytes)
        });
        give(&address?, to, len)
    }
}
