//! Every scheme, option, choice and unit that the release takes in an address.

const ADDRESSES: &[&str] = &[
    "name",
    "/a/path",
    "unix:name",
    "unix:/a/path",
    "udp://127.0.0.1:7000",
    "udp://[::1]:0,mtu=1K,patience=10s",
    "udp://localhost:7000",
    "serial:/dev/ttyS0,baud=115200,mtu=0x100,patience=500ms",
    "window:file,fallback=serial:/dev/ttyS0,baud=9600",
    "window:file,offset=0xb8000000,size=65536,map=1,line=32",
    "window:file,offset=1g,size=1m,line=1k",
    "window:file,offset=1G,size=1M,line=1K",
    "window:file,offset=1GiB,size=1MiB,line=1KiB",
    "window:file,offset=1gib,size=0x10k",
    "window:file,half=first,memory=coherent,rings=asked",
    "window:file,half=second,memory=device,rings=always",
    "window:file,peer=other,peer-map=1,peer-offset=4K,peer-size=4K",
    "window:file,size=4K,peer-offset=4K",
    "window:file,bell=socket",
    "window:file,wait=in,ring=out",
    "window:file,poll=5ms,heartbeat=1s,patience=4s",
    "window:file,borrow=other,borrow-map=1,borrow-offset=4K,borrow-size=1M,borrow-at=0x20000000",
    "window:file,wait=uio,mailbox=uio,mailbox-map=1,mailbox-offset=0x20,\
     on-open=clear:4:1+set:0:1,on-ring=write:8:0x10000,on-ack=read:8",
];

fn main() -> Result<(), transom_linux::SetupError> {
    ADDRESSES.iter().copied().try_for_each(transom_linux::check_address)
}
