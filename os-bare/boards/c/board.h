/* QEMU's an386, or with AN521 that board. A byte through the first UART is the doorbell, in each direction. */

#ifndef BOARD_H
#define BOARD_H

#include <stdint.h>

extern uint8_t board_window[];
extern uint8_t board_buffer[256 << 10];

/* An image defines those of these handlers that it turns on. */
void on_doorbell(void);
void on_timer(void);
void on_service_call(void);
void on_pended_call(void);

void board_start_doorbell(void);
/* Ends the doorbell's interrupt, and any wait. */
void board_acknowledge(void);

void board_start_timer(void);
/* Counts the timer's interrupt, and ends any wait. */
void board_tick(void);

/* The hooks, for firmware without an RTOS. */
void board_ring(void *context);
void board_wait(void *context, uint64_t timeout);
void board_wake(void *context);
uint32_t board_lock(void *context);
void board_unlock(void *context, uint32_t mask);
uint64_t board_now(void *context);

/* Prints on QEMU's standard error. */
void board_print(const char *text);

#endif
