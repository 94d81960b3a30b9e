/* The same map as ../firmware/memory/an521.x. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x10000000, LENGTH = 256K
    RAM (rw) : ORIGIN = 0x38000000, LENGTH = 64K
    SHARED (rw) : ORIGIN = 0x80400000, LENGTH = 3M
}
INCLUDE sections.ld
