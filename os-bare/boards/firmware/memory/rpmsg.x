/* Linux writes to the table before the core starts, so it is loaded where it stays. */
MEMORY {
  TABLE : ORIGIN = 0x213FF000, LENGTH = 4K
}
SECTIONS {
  .resource_table : { KEEP(*(.resource_table)) } > TABLE
}
