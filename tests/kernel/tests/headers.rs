//! The firmware's RPMsg records against the kernel's own, with `transom-check`.

use std::{env, fs};

use transom_bare::rpmsg::virtio::records::*;
use transom_check::{Check, Constant, Record, constant, record};

const RECORDS: &[Record] = &[
    record!(ResourceTable { ver, num, reserved, offset }),
    record!(FwRscVdev {
        id,
        notifyid,
        dfeatures,
        gfeatures,
        config_len,
        status,
        num_of_vrings,
        reserved,
        vring
    }),
    record!(FwRscVdevVring { da, align, num, notifyid, pa }),
    record!(VringDesc { addr, len, flags, next }),
    record!(VringAvail { flags, idx, ring }),
    record!(VringUsed { flags, idx, ring }),
    record!(VringUsedElem { id, len }),
    record!(RpmsgHdr { src, dst, reserved, len, flags, data }),
    record!(RpmsgNsMsg { name, addr, flags }),
];

const CONSTANTS: &[Constant] = &[
    constant!(RSC_VDEV),
    constant!(VIRTIO_ID_RPMSG),
    constant!(VIRTIO_RPMSG_F_NS),
    constant!(VIRTIO_CONFIG_S_DRIVER_OK),
    constant!(VRING_AVAIL_F_NO_INTERRUPT),
    constant!(RPMSG_NS_ADDR),
    constant!(RPMSG_NS_CREATE),
    constant!(RPMSG_NAME_SIZE),
    constant!(MAX_RPMSG_BUF_SIZE),
];

#[test]
#[ignore = "needs a kernel's tree: see tests/kernel/run"]
fn the_records_are_the_kernels() {
    let (tree, folder) = (env::var("KERNEL_TREE").unwrap(), tempfile::tempdir().unwrap());
    // The message's header is private to the driver.
    let header = folder.path().join("kernel.h");
    let includes =
        ["linux/kconfig.h", "linux/compiler_types.h", "drivers/rpmsg/virtio_rpmsg_bus.c"];
    let lines = includes
        .iter()
        .chain(&["linux/remoteproc.h", "linux/virtio_ring.h"])
        .map(|it| format!("#include <{it}>\n"));
    fs::write(&header, lines.collect::<String>()).unwrap();

    let mut check = Check::new(header).cc(
        r#"aarch64-linux-gnu-gcc -O2 -w -D__KERNEL__ '-DKBUILD_MODNAME="rpmsg"' '-DKBUILD_MODFILE="rpmsg"'"#,
    );
    for root in ["arch/arm64/include", "include"] {
        for part in ["", "generated", "uapi", "generated/uapi"] {
            check = check.include(format!("{tree}/{root}/{part}"));
        }
    }
    check.include(tree).against(RECORDS, CONSTANTS).run().unwrap().assert_equal();
}
