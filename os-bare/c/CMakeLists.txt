# Defines transom::bare, the static library for firmware, and transom::freertos. Built by itself, it
# installs a bundle. docs/firmware-c.md is the guide.
cmake_minimum_required(VERSION 3.20)
project(transom-bare LANGUAGES C)

set(services active rma atomics float-atomics loans copies counters)
set(TRANSOM_TARGET "" CACHE STRING "Rust's name for the core, such as thumbv7em-none-eabihf")
set(TRANSOM_SERVICES "active;float-atomics;loans" CACHE STRING "Any of ${services}")
option(TRANSOM_TIMERS "Whether an endpoint can keep a heartbeat" ON)
set(TRANSOM_CARGO_DIR "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")
set(TRANSOM_CARGO_FLAGS "" CACHE STRING "Further arguments for cargo build")

if(NOT TRANSOM_TARGET)
  message(FATAL_ERROR "Set TRANSOM_TARGET to Rust's name for the core, such as thumbv7em-none-eabihf")
endif()
find_program(TRANSOM_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" NO_CMAKE_FIND_ROOT_PATH REQUIRED)

string(REGEX MATCHALL "[^;, ]+" features "${TRANSOM_SERVICES}")
foreach(feature IN LISTS features)
  if(NOT feature IN_LIST services)
    list(JOIN services ", " services)
    message(FATAL_ERROR "TRANSOM_SERVICES has '${feature}', which is none of ${services}")
  endif()
endforeach()
set(transom_definitions "")
if(NOT features)
  set(transom_definitions TRANSOM_MESSAGES_ONLY)
  set(features messages-only)
endif()
if(TRANSOM_TIMERS)
  list(APPEND features timers)
endif()
list(JOIN features "," features)

set(transom_library "${CMAKE_CURRENT_BINARY_DIR}/libtransom.a")
set(transom_headers "${CMAKE_CURRENT_SOURCE_DIR}/../../core/c/include" "${CMAKE_CURRENT_SOURCE_DIR}/include")
set(transom_port "${CMAKE_CURRENT_SOURCE_DIR}/freertos/transom_freertos.c")
include(targets.cmake)

# Only cargo knows whether the library is stale, so it is asked in each build.
add_custom_target(transom-bare-build ALL
  COMMAND "${TRANSOM_CARGO}" build --quiet --locked --release --config profile.toml
          --target "${TRANSOM_TARGET}" --target-dir "${TRANSOM_CARGO_DIR}"
          --no-default-features "--features=${features}" ${TRANSOM_CARGO_FLAGS}
  COMMAND "${CMAKE_COMMAND}" "-DAR=${CMAKE_AR}" "-DOBJCOPY=${CMAKE_OBJCOPY}" "-DTO=${transom_library}"
          "-DFROM=${TRANSOM_CARGO_DIR}/${TRANSOM_TARGET}/release/libtransom_bare_c.a" -P trim.cmake
  BYPRODUCTS "${transom_library}"
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  VERBATIM)
add_dependencies(transom::bare transom-bare-build)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  configure_file(transom-config.cmake.in transom-config.cmake @ONLY)
  install(FILES "${transom_library}" DESTINATION lib)
  install(FILES ../../core/c/include/transom.h DESTINATION include)
  install(DIRECTORY include freertos DESTINATION .)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/transom-config.cmake" targets.cmake
                ../../LICENSE-APACHE ../../LICENSE-MIT DESTINATION .)
endif()
