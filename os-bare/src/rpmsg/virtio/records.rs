//! The records of remoteproc's resource table, of a split virtqueue, and of RPMsg, under the
//! kernel's names. `tests/run kernel` holds them against its headers.
#![allow(missing_docs)]

pub const RSC_VDEV: u32 = 3;
pub const VIRTIO_ID_RPMSG: u32 = 7;
pub const VIRTIO_RPMSG_F_NS: u32 = 0;
pub const VIRTIO_CONFIG_S_DRIVER_OK: u32 = 4;
pub const VRING_AVAIL_F_NO_INTERRUPT: u32 = 1;
pub const RPMSG_NS_ADDR: u32 = 53;
pub const RPMSG_NS_CREATE: u32 = 0;
pub const RPMSG_NAME_SIZE: usize = 32;
pub const MAX_RPMSG_BUF_SIZE: usize = 512;

#[repr(C, packed)]
pub struct ResourceTable {
    pub ver: u32,
    pub num: u32,
    pub reserved: [u32; 2],
    pub offset: [u32; 0],
}

#[repr(C, packed)]
pub struct FwRscVdev {
    pub id: u32,
    pub notifyid: u32,
    pub dfeatures: u32,
    pub gfeatures: u32,
    pub config_len: u32,
    pub status: u8,
    pub num_of_vrings: u8,
    pub reserved: [u8; 2],
    pub vring: [FwRscVdevVring; 0],
}

#[repr(C, packed)]
pub struct FwRscVdevVring {
    pub da: u32,
    pub align: u32,
    pub num: u32,
    pub notifyid: u32,
    pub pa: u32,
}

#[repr(C, align(8))]
pub struct VringDesc {
    pub addr: u64,
    pub len: u32,
    pub flags: u16,
    pub next: u16,
}

#[repr(C)]
pub struct VringAvail {
    pub flags: u16,
    pub idx: u16,
    pub ring: [u16; 0],
}

#[repr(C)]
pub struct VringUsed {
    pub flags: u16,
    pub idx: u16,
    pub ring: [VringUsedElem; 0],
}

#[repr(C)]
pub struct VringUsedElem {
    pub id: u32,
    pub len: u32,
}

#[repr(C, packed)]
pub struct RpmsgHdr {
    pub src: u32,
    pub dst: u32,
    pub reserved: u32,
    pub len: u16,
    pub flags: u16,
    pub data: [u8; 0],
}

#[repr(C, packed)]
pub struct RpmsgNsMsg {
    pub name: [u8; RPMSG_NAME_SIZE],
    pub addr: u32,
    pub flags: u32,
}
