//! GPU memory between two processes, by IPC handle.
//!
//! It is peer copy with other addresses. The sender passes an allocation's handle once, over the
//! socket, and gives it a range of addresses. Its offers and grants then name those, and the receiver
//! opens the handle and copies by itself, or takes a view.

mod exports;
mod imports;
mod link;
mod record;
pub(super) mod state;

pub(crate) use exports::sweep;
