/* QEMU puts its device tree in the first megabyte. */
MEMORY {
    RAM : ORIGIN = 0x40200000, LENGTH = 1M
    SHARED : ORIGIN = 0x40400000, LENGTH = 3M
}
