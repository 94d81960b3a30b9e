/* For a board that is loaded into RAM, and has its start-up code in `src/board`. */
ENTRY(board_reset)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text .text.*) } > RAM
    .rodata : { *(.rodata .rodata.*) } > RAM
    .data : { *(.data .data.*) } > RAM
    .bss (NOLOAD) : ALIGN(8) { __bss_start = .; *(.bss .bss.*) . = ALIGN(8); __bss_end = .; } > RAM
    /DISCARD/ : { *(.ARM.exidx .ARM.exidx.* .eh_frame) }
}
__stack_top = ORIGIN(RAM) + LENGTH(RAM);
