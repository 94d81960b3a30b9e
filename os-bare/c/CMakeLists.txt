# Defines transom::bare, the static library for firmware. docs/firmware-c.md is the guide.
cmake_minimum_required(VERSION 3.20)
project(transom-bare LANGUAGES C)

set(TRANSOM_TARGET "" CACHE STRING "Rust's name for the core, such as thumbv7em-none-eabihf")
set(TRANSOM_SERVICES "active;float-atomics;loans" CACHE STRING
    "Any of active, rma, atomics, float-atomics and loans")
set(TRANSOM_CARGO_DIR "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")
set(TRANSOM_CARGO_FLAGS "" CACHE STRING "Further arguments for cargo build")

if(NOT TRANSOM_TARGET)
  message(FATAL_ERROR "Set TRANSOM_TARGET to Rust's name for the core, such as thumbv7em-none-eabihf")
endif()
find_program(TRANSOM_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" NO_CMAKE_FIND_ROOT_PATH REQUIRED)

set(library "${CMAKE_CURRENT_BINARY_DIR}/libtransom.a")
string(JOIN "," features ${TRANSOM_SERVICES})
# Only cargo knows whether the library is stale, so it is asked in each build.
add_custom_target(transom-bare-build
  COMMAND "${TRANSOM_CARGO}" build --quiet --locked --release --config profile.toml
          --target "${TRANSOM_TARGET}" --target-dir "${TRANSOM_CARGO_DIR}"
          --no-default-features "--features=${features}" ${TRANSOM_CARGO_FLAGS}
  COMMAND "${CMAKE_COMMAND}" "-DAR=${CMAKE_AR}" "-DOBJCOPY=${CMAKE_OBJCOPY}" "-DTO=${library}"
          "-DFROM=${TRANSOM_CARGO_DIR}/${TRANSOM_TARGET}/release/libtransom_bare_c.a" -P trim.cmake
  BYPRODUCTS "${library}"
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  VERBATIM)

add_library(transom::bare STATIC IMPORTED GLOBAL)
add_dependencies(transom::bare transom-bare-build)
set_target_properties(transom::bare PROPERTIES
  IMPORTED_LOCATION "${library}"
  INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_SOURCE_DIR}/../../core/c/include"
  # Without it, the image gets every call.
  INTERFACE_LINK_OPTIONS "LINKER:--gc-sections")
