/* SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * A task may sleep only if no wake-up has come since it last looked at the link. In place of a flag
 * for each task, the port names one task for which that is sure: `up_to_date`. Any other returns from
 * its wait at once, as the hook may, and so looks again as the one that is named.
 *
 * Each sleeper has its own semaphore, on its stack. With one for all, the first task to wake could
 * sleep again and take another's turn.
 */

#include <transom_freertos.h>

#if !configSUPPORT_STATIC_ALLOCATION
#error "Transom's FreeRTOS port needs configSUPPORT_STATIC_ALLOCATION"
#endif

/* FreeRTOS has no such test for every core. */
#ifndef TRANSOM_FREERTOS_IN_INTERRUPT
#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
static inline bool has_active_exception(void) {
  uint32_t number;
  __asm__ volatile("mrs %0, IPSR" : "=r"(number));
  return number != 0;
}
#define TRANSOM_FREERTOS_IN_INTERRUPT() has_active_exception()
#else
#error "Define TRANSOM_FREERTOS_IN_INTERRUPT() in FreeRTOSConfig.h: see docs/rtos.md"
#endif
#endif

#define NANOSECONDS_PER_TICK ((uint32_t)(TRANSOM_SECOND / configTICK_RATE_HZ))
/* A longer wait ends early. It keeps the division to 32 bits, and within 16 bits of ticks to 30 kHz. */
#define LONGEST_WAIT ((uint32_t)(2 * TRANSOM_SECOND))

struct transom_freertos_sleeper {
  struct transom_freertos_sleeper *next;
  SemaphoreHandle_t semaphore;
};

static uint32_t enter_critical(void) {
  if (TRANSOM_FREERTOS_IN_INTERRUPT()) return (uint32_t)taskENTER_CRITICAL_FROM_ISR();
  taskENTER_CRITICAL();
  return 0;
}

static void exit_critical(uint32_t state) {
  if (TRANSOM_FREERTOS_IN_INTERRUPT()) {
    taskEXIT_CRITICAL_FROM_ISR(state);
  } else {
    taskEXIT_CRITICAL();
  }
}

void transom_freertos_wake(void *context) {
  transom_freertos *port = context;
  BaseType_t preempts = pdFALSE;
  uint32_t state = enter_critical();
  port->up_to_date = NULL;
  /* This form never switches tasks, so the list stays whole. A task may use it in a critical section. */
  for (; port->sleepers != NULL; port->sleepers = port->sleepers->next)
    xSemaphoreGiveFromISR(port->sleepers->semaphore, &preempts);
  exit_critical(state);

  /* The kernel says so also under a cooperative scheduler. */
  if (!preempts || !configUSE_PREEMPTION) return;
  if (TRANSOM_FREERTOS_IN_INTERRUPT()) {
    portYIELD_FROM_ISR(preempts);
  } else {
    taskYIELD();
  }
}

static TickType_t to_ticks(uint64_t timeout) {
  if (timeout == TRANSOM_FOREVER) return portMAX_DELAY;
  uint32_t nanoseconds = timeout < LONGEST_WAIT ? (uint32_t)timeout : LONGEST_WAIT;
  return (TickType_t)((nanoseconds + NANOSECONDS_PER_TICK - 1) / NANOSECONDS_PER_TICK);
}

void transom_freertos_wait(void *context, uint64_t timeout) {
  configASSERT(!TRANSOM_FREERTOS_IN_INTERRUPT());
  transom_freertos *port = context;
  TaskHandle_t task = xTaskGetCurrentTaskHandle();
  StaticSemaphore_t storage;
  struct transom_freertos_sleeper self = {NULL, xSemaphoreCreateBinaryStatic(&storage)};

  taskENTER_CRITICAL();
  bool sleeps = port->up_to_date == task;
  if (sleeps) {
    self.next = port->sleepers;
    port->sleepers = &self;
  }
  taskEXIT_CRITICAL();

  if (sleeps) xSemaphoreTake(self.semaphore, to_ticks(timeout));

  /* After a timeout, it is still in the list. */
  taskENTER_CRITICAL();
  struct transom_freertos_sleeper **link = &port->sleepers;
  while (*link != NULL && *link != &self) link = &(*link)->next;
  if (*link != NULL) *link = self.next;
  port->up_to_date = task;
  taskEXIT_CRITICAL();
  vSemaphoreDelete(self.semaphore);
}

#if configUSE_MUTEXES && configUSE_RECURSIVE_MUTEXES
/* It is recursive so that a call from a handler is refused, where it would hang. */
void transom_freertos_use_mutex(transom_freertos *port) {
  port->mutex = xSemaphoreCreateRecursiveMutexStatic(&port->mutex_storage);
}
#endif

uint32_t transom_freertos_lock(void *context) {
  transom_freertos *port = context;
  if (port->mutex == NULL) return enter_critical();
#if configUSE_MUTEXES && configUSE_RECURSIVE_MUTEXES
  configASSERT(!TRANSOM_FREERTOS_IN_INTERRUPT());
  /* Without INCLUDE_vTaskSuspend, even the longest wait ends. */
  while (!xSemaphoreTakeRecursive(port->mutex, portMAX_DELAY)) {}
#endif
  return 0;
}

void transom_freertos_unlock(void *context, uint32_t state) {
  transom_freertos *port = context;
  if (port->mutex == NULL) exit_critical(state);
#if configUSE_MUTEXES && configUSE_RECURSIVE_MUTEXES
  if (port->mutex != NULL) xSemaphoreGiveRecursive(port->mutex);
#endif
}

/* The kernel's count, widened. It can miss a whole round of that only while no timeout runs. */
uint64_t transom_freertos_now(void *context) {
  transom_freertos *port = context;
  uint32_t state = enter_critical();
  TickType_t count = TRANSOM_FREERTOS_IN_INTERRUPT() ? xTaskGetTickCountFromISR() : xTaskGetTickCount();
  uint64_t ticks = port->ticks += (TickType_t)(count - (TickType_t)port->ticks);
  exit_critical(state);
  return ticks * NANOSECONDS_PER_TICK;
}
