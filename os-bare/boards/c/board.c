#include "board.h"

#include <stdbool.h>
#include <stddef.h>

#ifdef AN521
enum { UART = 0x50200000, UART_IRQ = 32 };
#else
enum { UART = 0x40004000, UART_IRQ = 0 };
#endif

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define UART_DATA REGISTER(UART)
#define UART_CONTROL REGISTER(UART + 0x08)
#define UART_INTERRUPT_CLEAR REGISTER(UART + 0x0C)
#define UART_DIVIDER REGISTER(UART + 0x10)
#define SYSTICK_CONTROL REGISTER(0xE000E010)
#define SYSTICK_RELOAD REGISTER(0xE000E014)
#define NVIC_ENABLE REGISTER(0xE000E100 + UART_IRQ / 32 * 4)
#define NVIC_PRIORITY REGISTER(0xE000E400 + UART_IRQ)
#define COPROCESSOR_ACCESS REGISTER(0xE000ED88)

#define HERTZ 25000000
#define TICKS_PER_SECOND 100

extern uint32_t board_stack[], board_data_image[], board_data[], board_bss[], end[];

static volatile bool woken;
static volatile uint32_t ticks;

int main(void);

static void halt(void) {
  for (;;) __asm__ volatile("wfi");
}

void on_doorbell(void) __attribute__((weak, alias("halt")));
void on_timer(void) __attribute__((weak, alias("halt")));
void on_service_call(void) __attribute__((weak, alias("halt")));
void on_pended_call(void) __attribute__((weak, alias("halt")));

void board_reset(void) {
  /* Through volatile pointers, so that an empty image has no memcpy and no memset. */
  const uint32_t *from = board_data_image;
  for (volatile uint32_t *to = board_data; to != board_bss; to++) *to = *from++;
  for (volatile uint32_t *to = board_bss; to != end; to++) *to = 0;
#ifdef __ARM_FP
  COPROCESSOR_ACCESS = 0xFu << 20;
  __asm__ volatile("dsb; isb");
#endif
  main();
  halt();
}

static const struct {
  uint32_t *stack;
  void (*handlers[16 + UART_IRQ])(void);
} vectors __attribute__((section(".vectors"), used)) = {
    board_stack, {board_reset, halt, halt, [10] = on_service_call, [13] = on_pended_call, [14] = on_timer,
                  [15 + UART_IRQ] = on_doorbell}};

void board_start_doorbell(void) {
  UART_DIVIDER = 16;
  UART_CONTROL = 0xB; /* Transmit, receive, and the receive interrupt. */
  board_acknowledge(); /* QEMU delivers nothing before the first read. */
  NVIC_PRIORITY = 0x80; /* An RTOS can mask it. */
  NVIC_ENABLE = 1;
}

void board_acknowledge(void) {
  UART_INTERRUPT_CLEAR = 2;
  (void)UART_DATA;
  woken = true;
}

void board_start_timer(void) {
  SYSTICK_RELOAD = HERTZ / TICKS_PER_SECOND - 1;
  SYSTICK_CONTROL = 7;
}

void board_tick(void) {
  ticks++;
  woken = true;
}

void board_ring(void *context) {
  (void)context;
  UART_DATA = 1;
}

/* The timer's interrupt ends each wait, so the timeout needs no alarm of its own. */
void board_wait(void *context, uint64_t timeout) {
  (void)timeout;
  /* With interrupts masked, none can come between the look and the sleep. */
  uint32_t mask = board_lock(context);
  if (!woken) __asm__ volatile("dsb; wfi");
  board_unlock(context, mask);
  woken = false;
}

void board_wake(void *context) {
  (void)context;
  woken = true;
}

uint32_t board_lock(void *context) {
  uint32_t mask;
  (void)context;
  __asm__ volatile("mrs %0, PRIMASK; cpsid i" : "=r"(mask) : : "memory");
  return mask;
}

void board_unlock(void *context, uint32_t mask) {
  (void)context;
  __asm__ volatile("msr PRIMASK, %0; isb" : : "r"(mask) : "memory");
}

uint64_t board_now(void *context) {
  (void)context;
  return (uint64_t)ticks * (1000000000 / TICKS_PER_SECOND);
}

void board_print(const char *text) {
  register uint32_t request __asm__("r0") = 4;
  register const char *argument __asm__("r1") = text;
  __asm__ volatile("bkpt 0xAB" : "+r"(request) : "r"(argument) : "memory");
}
