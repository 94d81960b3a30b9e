/* The an386 with a resource table. Linux writes to that before the core starts, so it is loaded where it stays. */
INCLUDE an386.ld
MEMORY {
    TABLE (rw) : ORIGIN = 0x213FF000, LENGTH = 4K
}
SECTIONS {
    .resource_table : { KEEP(*(.resource_table)) } >TABLE AT>TABLE
}
