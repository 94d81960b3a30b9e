/* The same map as ../firmware/memory/an386.x. */
MEMORY {
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 256K
    RAM (rw) : ORIGIN = 0x21800000, LENGTH = 64K
    SHARED (rw) : ORIGIN = 0x21400000, LENGTH = 3M
}
INCLUDE sections.ld
