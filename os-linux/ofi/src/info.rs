//! `fi_getinfo`: what the provider offers, narrowed to what the hints ask for.

use std::ffi::{CStr, c_char, c_int, c_void};

use std::sync::Once;

use transom_linux::Spans;

use crate::abi::*;
use crate::address::{self, Address};
use crate::calls::text;
use crate::library::{self, NAME, library, log};
use crate::limits::*;
use crate::network;
use crate::settings::{announce, settings};

const MESSAGES: u64 = FI_MSG | FI_TAGGED;
const MESSAGE_ROLES: u64 = FI_SEND | FI_RECV;
const MEMORY: u64 = FI_RMA | FI_ATOMIC;
const MEMORY_ROLES: u64 = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
const TX_CAPS: u64 = MESSAGES | MEMORY | FI_SEND | FI_READ | FI_WRITE;
const RX_CAPS: u64 = (MESSAGES | MEMORY | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE)
    | (FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE | FI_RMA_EVENT);
/// Every order but that of RMA after a send: RMA passes a message that waits for credit.
const ORDER: u64 = (FI_ORDER_SAS | FI_ORDER_SAR | FI_ORDER_SAW)
    | (FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW)
    | (FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW)
    | (FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW);
const PROTOCOL: u32 = FI_PROV_SPECIFIC as u32 | u16::from_be_bytes(*b"Tr") as u32;

/// All 64 bits of a tag, in fields of one bit.
const ANY_TAG_FORMAT: u64 = 0xaaaa_aaaa_aaaa_aaaa;
/// What is stated for queues unless the hints want more, and for objects, which only memory limits.
const DEFAULT_SIZE: usize = 1024;

/// Why the hints cannot be met.
type Offer<T> = Result<T, String>;

/// A record of the hints, or zeros where they have none.
///
/// # Safety
/// `record` is null or valid, and zeros make a `T`.
unsafe fn or_zeros<T>(record: *const T) -> T {
    // SAFETY: the caller vouches for both.
    unsafe { if record.is_null() { std::mem::zeroed() } else { record.read() } }
}

fn at_most(what: &str, wanted: usize, limit: usize) -> Offer<usize> {
    if wanted <= limit { Ok(limit) } else { Err(format!("{what} is {wanted}, not up to {limit}")) }
}

fn among(what: &str, wanted: u64, offered: u64) -> Offer<u64> {
    match wanted & !offered {
        0 => Ok(offered),
        lacking => Err(format!("{what} has the unsupported bits {lacking:#x}")),
    }
}

/// 0 leaves the choice to the provider, which takes the first.
fn one_of(what: &str, wanted: u32, offered: &[u32]) -> Offer<u32> {
    let found = offered.iter().find(|&&value| wanted == 0 || wanted == value);
    found.copied().ok_or_else(|| format!("{what} is {wanted}, not one of {offered:?}"))
}

fn queue_size(what: &str, wanted: usize) -> Offer<usize> {
    at_most(what, wanted, settings().max_open.max(DEFAULT_SIZE)).and(Ok(wanted.max(DEFAULT_SIZE)))
}

fn reach() -> u64 {
    let remote = settings().remote_comm || settings().network.is_some();
    FI_LOCAL_COMM | if remote { FI_REMOTE_COMM } else { 0 }
}

/// What an owner needs. Only a program that asks gets these.
fn on_request() -> u64 {
    FI_AV_USER_ID | if library().version >= version(2, 0) { FI_PEER } else { 0 }
}

fn caps(wanted: u64) -> Offer<u64> {
    if wanted & FI_REMOTE_COMM & !reach() != 0 {
        return Err("FI_REMOTE_COMM needs FI_TRANSOM_NETWORK, or FI_TRANSOM_REMOTE_COMM=1".into());
    }
    let all = TX_CAPS | RX_CAPS | reach();
    // The network's packets are filled by the CPU.
    let gpu = if cfg!(feature = "gpu") && settings().network.is_none() { FI_HMEM } else { 0 };
    among("caps", wanted, all | on_request() | gpu)?;
    let mut caps = if wanted == 0 { all } else { wanted | reach() };
    if caps & (MESSAGES | MEMORY) == 0 {
        caps |= MESSAGES | MEMORY;
    }
    for (kinds, roles) in [(MESSAGES, MESSAGE_ROLES), (MEMORY, MEMORY_ROLES)] {
        if caps & kinds != 0 && caps & roles == 0 {
            caps |= roles;
        }
    }
    Ok(caps)
}

fn tx_attr(hint: fi_tx_attr, caps: u64) -> Offer<fi_tx_attr> {
    among("tx_attr.caps", hint.caps, caps | RX_CAPS | TX_CAPS)?;
    among("tx_attr.op_flags", hint.op_flags, TRANSMIT_FLAGS)?;
    Ok(fi_tx_attr {
        caps: (caps | hint.caps) & TX_CAPS | caps & FI_HMEM,
        mode: 0,
        msg_order: among("tx_attr.msg_order", hint.msg_order, ORDER)?,
        comp_order: among("tx_attr.comp_order", hint.comp_order, 0)?,
        inject_size: at_most("inject_size", hint.inject_size, INJECT_SIZE)?,
        size: queue_size("tx_attr.size", hint.size)?,
        iov_limit: at_most("tx_attr.iov_limit", hint.iov_limit, Spans::MAX)?,
        rma_iov_limit: at_most("rma_iov_limit", hint.rma_iov_limit, MAX_RANGES)?,
        ..hint
    })
}

fn rx_attr(hint: fi_rx_attr, caps: u64) -> Offer<fi_rx_attr> {
    among("rx_attr.caps", hint.caps, caps | RX_CAPS | TX_CAPS)?;
    among("rx_attr.op_flags", hint.op_flags, RECEIVE_FLAGS)?;
    Ok(fi_rx_attr {
        caps: (caps | hint.caps) & RX_CAPS | caps & FI_HMEM,
        mode: 0,
        msg_order: among("rx_attr.msg_order", hint.msg_order, ORDER)?,
        comp_order: among("rx_attr.comp_order", hint.comp_order, 0)?,
        size: queue_size("rx_attr.size", hint.size)?,
        iov_limit: at_most("rx_attr.iov_limit", hint.iov_limit, Spans::MAX)?,
        ..hint
    })
}

fn ep_attr(hint: fi_ep_attr) -> Offer<fi_ep_attr> {
    Ok(fi_ep_attr {
        type_: one_of("ep_attr.type", hint.type_, &[FI_EP_RDM])?,
        protocol: one_of("protocol", hint.protocol, &[PROTOCOL])?,
        protocol_version: one_of("protocol_version", hint.protocol_version, &[1])?,
        max_msg_size: at_most("max_msg_size", hint.max_msg_size, MAX_SIZE)?,
        msg_prefix_size: 0,
        max_order_raw_size: at_most("max_order_raw_size", hint.max_order_raw_size, MAX_SIZE)?,
        max_order_war_size: at_most("max_order_war_size", hint.max_order_war_size, MAX_SIZE)?,
        max_order_waw_size: at_most("max_order_waw_size", hint.max_order_waw_size, MAX_SIZE)?,
        mem_tag_format: if hint.mem_tag_format == 0 { ANY_TAG_FORMAT } else { hint.mem_tag_format },
        tx_ctx_cnt: at_most("ep_attr.tx_ctx_cnt", hint.tx_ctx_cnt, 1)?,
        rx_ctx_cnt: at_most("ep_attr.rx_ctx_cnt", hint.rx_ctx_cnt, 1)?,
        auth_key_size: at_most("ep_attr.auth_key_size", hint.auth_key_size, 0)?,
        auth_key: std::ptr::null_mut(),
    })
}

fn domain_attr(hint: fi_domain_attr, api: u32) -> Offer<fi_domain_attr> {
    let or = |wanted, default| if wanted == 0 { default } else { wanted };
    Ok(fi_domain_attr {
        threading: or(hint.threading, FI_THREAD_SAFE),
        control_progress: or(hint.control_progress, FI_PROGRESS_AUTO),
        data_progress: one_of("data_progress", hint.data_progress, &[FI_PROGRESS_MANUAL])?,
        resource_mgmt: or(hint.resource_mgmt, FI_RM_ENABLED),
        // Left open, it says that both kinds are there.
        av_type: one_of("av_type", hint.av_type, &[FI_AV_UNSPEC, FI_AV_TABLE, FI_AV_MAP])?,
        // It needs none of the bits. The two older modes are a choice, and not a list of what may be.
        mr_mode: match hint.mr_mode {
            FI_MR_BASIC | FI_MR_SCALABLE => hint.mr_mode,
            _ if api < version(1, 5) => FI_MR_SCALABLE,
            _ => 0,
        },
        mr_key_size: 8,
        cq_data_size: at_most("cq_data_size", hint.cq_data_size, 8)?,
        cq_cnt: hint.cq_cnt.max(DEFAULT_SIZE),
        ep_cnt: hint.ep_cnt.max(DEFAULT_SIZE),
        tx_ctx_cnt: hint.tx_ctx_cnt.max(DEFAULT_SIZE),
        rx_ctx_cnt: hint.rx_ctx_cnt.max(DEFAULT_SIZE),
        cntr_cnt: hint.cntr_cnt.max(DEFAULT_SIZE),
        max_ep_tx_ctx: at_most("max_ep_tx_ctx", hint.max_ep_tx_ctx, 1)?,
        max_ep_rx_ctx: at_most("max_ep_rx_ctx", hint.max_ep_rx_ctx, 1)?,
        max_ep_stx_ctx: at_most("max_ep_stx_ctx", hint.max_ep_stx_ctx, 0)?,
        max_ep_srx_ctx: at_most("max_ep_srx_ctx", hint.max_ep_srx_ctx, 0)?,
        mr_iov_limit: at_most("mr_iov_limit", hint.mr_iov_limit, 1)?,
        mr_cnt: at_most("mr_cnt", hint.mr_cnt, MAX_REGIONS)?,
        caps: among("domain_attr.caps", hint.caps, reach() | on_request())
            .and(Ok(hint.caps | reach()))?,
        mode: 0,
        auth_key_size: at_most("domain_attr.auth_key_size", hint.auth_key_size, 0)?,
        auth_key: std::ptr::null_mut(),
        max_err_data: 0,
        ..hint
    })
}

/// The source and any destination. A node and a service come before what the hints have.
///
/// # Safety
/// The addresses in the hints are valid.
unsafe fn addresses(
    hints: &fi_info,
    (node, service): (Option<&str>, Option<&str>),
    flags: u64,
) -> Result<(Address, Option<Address>), address::BadAddress> {
    let named = (node.is_some() || service.is_some()).then(|| Address::resolve(node, service));
    let (source, destination) = if flags & FI_SOURCE != 0 { (named, None) } else { (None, named) };
    // SAFETY: the caller vouches for them.
    let hint = |at: *mut c_void, len| (!at.is_null()).then(|| unsafe { Address::read(at, len) });
    let source = source.or_else(|| hint(hints.src_addr, hints.src_addrlen));
    let destination = destination.or_else(|| hint(hints.dest_addr, hints.dest_addrlen));
    let destination = destination.map(|it| it?.reachable()).transpose()?;
    Ok((source.transpose()?.unwrap_or_default().own()?, destination))
}

/// A copy that `fi_freeinfo` can free.
fn allocate(bytes: &[u8]) -> *mut c_void {
    // SAFETY: the new block is as long as the bytes.
    unsafe {
        let copy = libc::malloc(bytes.len());
        assert!(!copy.is_null(), "out of memory");
        libc::memcpy(copy, bytes.as_ptr().cast(), bytes.len())
    }
}

/// # Safety
/// The hints are null or valid.
unsafe fn offer(
    api: u32,
    place: (Option<&str>, Option<&str>),
    flags: u64,
    hints: *const fi_info,
) -> Offer<*mut fi_info> {
    // SAFETY: all of these records are plain C, and libfabric's have at least our fields.
    unsafe {
        let hints = or_zeros(hints);
        let (fabric, domain) = (or_zeros(hints.fabric_attr), or_zeros(hints.domain_attr));
        for name in [fabric.name, domain.name] {
            if !name.is_null() && CStr::from_ptr(name) != NAME {
                return Err(format!("it has no fabric or domain {:?}", CStr::from_ptr(name)));
            }
        }
        let (caps, domain) = (caps(hints.caps)?, domain_attr(domain, api)?);
        let has_network = settings().network.is_some() && caps & FI_PEER == 0;
        if has_network {
            // The user has asked for it, and "no provider" would not say what is wrong.
            static TOLD: Once = Once::new();
            network::check().inspect_err(|why| TOLD.call_once(|| announce(why)))?;
        }
        let format = if has_network { FI_FORMAT_UNSPEC } else { FI_ADDR_STR };
        let format = one_of("addr_format", hints.addr_format, &[format as u32])?;
        let tx = tx_attr(or_zeros(hints.tx_attr), caps)?;
        let rx = rx_attr(or_zeros(hints.rx_attr), caps)?;
        let ep = ep_attr(or_zeros(hints.ep_attr))?;
        let (source, destination) =
            addresses(&hints, place, flags).map_err(|bad| bad.to_string())?;

        let info = library::new_info().as_mut().ok_or("out of memory")?;
        let name = || allocate(NAME.to_bytes_with_nul()).cast();
        (info.caps, info.addr_format) = (caps | tx.caps | rx.caps, format);
        (*info.tx_attr, *info.rx_attr, *info.ep_attr) = (tx, rx, ep);
        *info.domain_attr = fi_domain_attr { name: name(), ..domain };
        ((*info.fabric_attr).name, (*info.fabric_attr).fabric) = (name(), fabric.fabric);
        (info.src_addr, info.src_addrlen) = (allocate(&source.to_bytes()), address::LEN);
        if let Some(destination) = destination {
            (info.dest_addr, info.dest_addrlen) = (allocate(&destination.to_bytes()), address::LEN);
        }
        Ok(info)
    }
}

pub unsafe extern "C" fn getinfo(
    api: u32,
    node: *const c_char,
    service: *const c_char,
    flags: u64,
    hints: *const fi_info,
    info: *mut *mut fi_info,
) -> c_int {
    let _no_cancel = transom_linux::NoCancel::enter();
    // SAFETY: these are the arguments of `fi_getinfo`.
    unsafe {
        match offer(api, (text(node).as_deref(), text(service).as_deref()), flags, hints) {
            Ok(offer) => *info = offer,
            Err(why) => {
                log(FI_LOG_INFO, why);
                return -FI_ENODATA;
            }
        }
    }
    0
}
