/* Transom's hooks for FreeRTOS. docs/rtos.md is the guide.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 *   static transom_freertos port;
 *   static const transom_window window = {..., .hooks = {TRANSOM_FREERTOS_HOOKS(&port), .ring = ring}};
 *
 *   void mailbox_interrupt(void) { acknowledge(); transom_freertos_wake(&port); }
 *
 * It uses no task notification, thread-local pointer, heap, task, timer or kernel hook, and any number
 * of tasks may wait. It needs configSUPPORT_STATIC_ALLOCATION.
 */

#ifndef TRANSOM_FREERTOS_H
#define TRANSOM_FREERTOS_H

#include <FreeRTOS.h>
#include <semphr.h>
#include <task.h>
#include <transom.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The state for one endpoint, plain link or set of channels. It starts as all zero, and is private. */
typedef struct transom_freertos {
  struct transom_freertos_sleeper *sleepers;
  TaskHandle_t up_to_date;
  uint64_t ticks;
  SemaphoreHandle_t mutex;
  StaticSemaphore_t mutex_storage;
} transom_freertos;

/* All the hooks but `ring`, `clean` and `invalidate`, which are the board's. The lock is a critical
 * section, so interrupts may call Transom. A handler of active messages then runs in one too. */
#define TRANSOM_FREERTOS_HOOKS(port)                                                \
  .context = (port), .wait = transom_freertos_wait, .wake = transom_freertos_wake, \
  .lock = transom_freertos_lock, .unlock = transom_freertos_unlock, .now = transom_freertos_now

#if configUSE_MUTEXES && configUSE_RECURSIVE_MUTEXES
/* Makes the lock a mutex with priority inheritance, so that no interrupt is masked during a copy.
 * Interrupts may then call only transom_freertos_wake. Call it before the port's first use. */
void transom_freertos_use_mutex(transom_freertos *port);
#endif

/* Wakes every task that waits. The doorbell's interrupt calls it, after acknowledging. As for any call
 * into the kernel, that interrupt must not be more urgent than configMAX_SYSCALL_INTERRUPT_PRIORITY. */
void transom_freertos_wake(void *port);

/* The other hooks. A call may wait only in a task, and while the scheduler runs. */
void transom_freertos_wait(void *port, uint64_t timeout);
uint32_t transom_freertos_lock(void *port);
void transom_freertos_unlock(void *port, uint32_t state);
uint64_t transom_freertos_now(void *port);

#ifdef __cplusplus
}
#endif

#endif
