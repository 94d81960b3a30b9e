/* No section lies in SHARED. */
board_window = ORIGIN(SHARED);
board_buffer = ORIGIN(SHARED) + 2M;
board_stack = ORIGIN(RAM) + LENGTH(RAM);

ENTRY(board_reset)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text .text.*) *(.rodata .rodata.*) . = ALIGN(4); } >FLASH
    .data : { board_data = .; *(.data .data.*) . = ALIGN(4); } >RAM AT>FLASH
    board_data_image = LOADADDR(.data);
    .bss (NOLOAD) : { board_bss = .; *(.bss .bss.* COMMON) . = ALIGN(4); end = .; } >RAM
    /DISCARD/ : { *(.ARM.exidx .ARM.exidx.* .ARM.extab .ARM.extab.*) }
}
