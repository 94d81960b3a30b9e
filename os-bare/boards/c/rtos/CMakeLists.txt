# Firmware for QEMU's an386 under FreeRTOS. It takes Transom from a bundle, and so needs no cargo.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
project(transom-rtos-firmware LANGUAGES C)

set(FREERTOS_KERNEL_PATH "" CACHE PATH "The folder FreeRTOS-Kernel")
find_package(transom REQUIRED)

set(core -mcpu=cortex-m4 -mthumb -mfloat-abi=softfp -mfpu=fpv4-sp-d16)
add_compile_options(${core} -std=c11 -Os -ffunction-sections -fdata-sections)
add_link_options(${core} --specs=nano.specs --specs=nosys.specs -nostartfiles
                 -L${CMAKE_CURRENT_SOURCE_DIR}/.. -Tan386.ld LINKER:--fatal-warnings)

add_library(freertos_config INTERFACE)
target_include_directories(freertos_config INTERFACE .)
set(FREERTOS_PORT GCC_ARM_CM4F CACHE STRING "")
add_subdirectory("${FREERTOS_KERNEL_PATH}" freertos SYSTEM)

# One image for each kind of lock.
foreach(image critical mutex)
  add_executable(${image} main.c ../board.c)
  target_include_directories(${image} PRIVATE ..)
  target_compile_options(${image} PRIVATE -Wall -Wextra -Wpedantic -Wconversion -Werror)
  target_link_libraries(${image} PRIVATE transom::freertos freertos_kernel)
endforeach()
target_compile_definitions(mutex PRIVATE USE_MUTEX)
