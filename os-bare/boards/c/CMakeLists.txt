# Firmware in C for QEMU's an386, with newlib.
cmake_minimum_required(VERSION 3.20)
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
project(transom-c-firmware LANGUAGES C)

set(FLOAT_ABI soft CACHE STRING "soft, or hard with TRANSOM_TARGET=thumbv7em-none-eabihf")
set(TRANSOM_TARGET thumbv7em-none-eabi CACHE STRING "")
add_subdirectory(../../c transom)

set(core -mcpu=cortex-m4 -mthumb -mfloat-abi=${FLOAT_ABI})
add_compile_options(${core} -std=c11 -Os -ffunction-sections -fdata-sections
                    -Wall -Wextra -Wpedantic -Wconversion -Werror)
add_link_options(${core} --specs=nano.specs --specs=nosys.specs -nostartfiles
                 -L${CMAKE_CURRENT_SOURCE_DIR} LINKER:--fatal-warnings)

foreach(image empty plain tagged services)
  add_executable(${image} ${image}.c board.c)
  target_link_libraries(${image} PRIVATE transom::bare)
  target_link_options(${image} PRIVATE -Tan386.ld)
endforeach()

# The an521 has a DMA controller, and its Cortex-M33 runs the same code.
add_executable(copies copies.c board.c)
target_compile_definitions(copies PRIVATE AN521)
target_link_libraries(copies PRIVATE transom::bare)
target_link_options(copies PRIVATE -Tan521.ld)

# These two run under tests/kernel.
foreach(image rpmsg-carried rpmsg-window)
  add_executable(${image} rpmsg.c board.c)
  target_link_libraries(${image} PRIVATE transom::bare)
  target_link_options(${image} PRIVATE -Trpmsg.ld)
endforeach()
target_compile_definitions(rpmsg-window PRIVATE WINDOW)
