/* RAM lies 8 MiB into the host's file, where the footprint script can see how deep the stack went. */
MEMORY {
    FLASH : ORIGIN = 0x00000000, LENGTH = 256K
    RAM : ORIGIN = 0x21800000, LENGTH = 64K
    SHARED : ORIGIN = 0x21400000, LENGTH = 3M
}
