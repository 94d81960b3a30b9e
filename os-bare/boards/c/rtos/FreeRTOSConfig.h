/* All that Transom's port does without is off, so the build shows that it takes none of it. */

#ifndef FREERTOS_CONFIG_H
#define FREERTOS_CONFIG_H

#define configSUPPORT_STATIC_ALLOCATION 1
#define configKERNEL_PROVIDED_STATIC_MEMORY 1
#define configUSE_MUTEXES 1
#define configUSE_RECURSIVE_MUTEXES 1

#define configSUPPORT_DYNAMIC_ALLOCATION 0
#define configUSE_TASK_NOTIFICATIONS 0
#define configUSE_STREAM_BUFFERS 0
#define configUSE_EVENT_GROUPS 0
#define configUSE_TIMERS 0
#define configNUM_THREAD_LOCAL_STORAGE_POINTERS 0

#define configCPU_CLOCK_HZ 25000000
#define configTICK_RATE_HZ 100
#define configTICK_TYPE_WIDTH_IN_BITS TICK_TYPE_WIDTH_32_BITS
/* The count wraps after a second. */
#define configINITIAL_TICK_COUNT (0xFFFFFFFFu - configTICK_RATE_HZ)
#ifndef configUSE_PREEMPTION
#define configUSE_PREEMPTION 1
#endif
#define configMAX_PRIORITIES 4
#define configMINIMAL_STACK_SIZE 128
#define configMAX_SYSCALL_INTERRUPT_PRIORITY 0x40
#define configUSE_IDLE_HOOK 1
#define configUSE_TICK_HOOK 1
#define configCHECK_FOR_STACK_OVERFLOW 2
#define INCLUDE_vTaskDelay 1
#define INCLUDE_vTaskSuspend 1

_Noreturn void fail(const char *what, int line);
#define configASSERT(holds) ((holds) ? (void)0 : fail(__FILE__, __LINE__))

extern volatile unsigned switches;
#define traceTASK_SWITCHED_IN() (switches++)

#define vPortSVCHandler on_service_call
#define xPortPendSVHandler on_pended_call
#define xPortSysTickHandler on_timer

#endif
