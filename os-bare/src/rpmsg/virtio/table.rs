//! The resource table, through which remoteproc learns of the rings and says that it is ready.

use core::cell::UnsafeCell;
use core::mem::offset_of;

use super::records::{self, FwRscVdev, FwRscVdevVring};

#[repr(C)]
pub(super) struct Table {
    header: records::ResourceTable,
    offset: u32,
    kind: u32,
    pub vdev: FwRscVdev,
    pub vrings: [FwRscVdevVring; 2],
}

/// A resource table with one RPMsg device. Put it in the section `.resource_table`, in memory that
/// the loader writes and this core does not cache. No start-up code may copy or clear it, since
/// Linux changes it before the core starts.
#[repr(C, align(8))]
pub struct ResourceTable(UnsafeCell<Table>);

// SAFETY: this side only reads it, a volatile word at a time.
unsafe impl Sync for ResourceTable {}

impl ResourceTable {
    /// In place of a ring's address, leaves the choice to Linux.
    pub const ANYWHERE: u32 = u32::MAX;

    /// `rings` are this core's addresses for the ring to Linux and the ring from it. Each has `count`
    /// buffers, a power of two up to 256, and its second part aligned to `align`.
    pub const fn new(rings: [u32; 2], count: u32, align: u32) -> Self {
        assert!(count.is_power_of_two() && count <= 256, "count is no power of two up to 256");
        assert!(align.is_power_of_two() && align >= 4, "align is no power of two from 4 on");
        let [to_host, from_host] = rings;
        Self(UnsafeCell::new(Table {
            header: records::ResourceTable { ver: 1, num: 1, reserved: [0; 2], offset: [] },
            offset: offset_of!(Table, kind) as u32,
            kind: records::RSC_VDEV,
            vdev: FwRscVdev {
                id: records::VIRTIO_ID_RPMSG,
                notifyid: 0,
                dfeatures: 1 << records::VIRTIO_RPMSG_F_NS,
                gfeatures: 0,
                config_len: 0,
                status: 0,
                num_of_vrings: 2,
                reserved: [0; 2],
                vring: [],
            },
            vrings: [
                FwRscVdevVring { da: to_host, align, num: count, notifyid: 0, pa: 0 },
                FwRscVdevVring { da: from_host, align, num: count, notifyid: 1, pa: 0 },
            ],
        }))
    }
}
