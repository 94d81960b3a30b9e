# For add_subdirectory: builds the C library for Linux with cargo, and defines the same targets as
# find_package(transom) does. docs/c.md is the guide.
cmake_minimum_required(VERSION 3.20)
project(transom LANGUAGES NONE)

option(TRANSOM_STATIC "Makes transom::transom the static library" OFF)
set(TRANSOM_PROFILE release CACHE STRING "Cargo's profile: release or dev")
set(TRANSOM_LINUX_TARGET "" CACHE STRING "To cross-build, a name such as aarch64-unknown-linux-gnu")
set(TRANSOM_CARGO_DIR "${CMAKE_CURRENT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")
set(TRANSOM_CARGO_FLAGS "" CACHE STRING "Further arguments for cargo build")
find_program(TRANSOM_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" NO_CMAKE_FIND_ROOT_PATH REQUIRED)

set(flags --profile "${TRANSOM_PROFILE}" --target-dir "${TRANSOM_CARGO_DIR}")
if(TRANSOM_LINUX_TARGET)
  list(APPEND flags --target "${TRANSOM_LINUX_TARGET}")
  # The compiler of whichever language the project has also links.
  set(linkers ${CMAKE_C_COMPILER} ${CMAKE_CXX_COMPILER} cc)
  list(GET linkers 0 linker)
  list(APPEND flags --config "target.${TRANSOM_LINUX_TARGET}.linker='${linker}'")
elseif(CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "Set TRANSOM_LINUX_TARGET to Rust's name, such as aarch64-unknown-linux-gnu")
endif()
string(REGEX REPLACE "^dev$" debug folder "${TRANSOM_PROFILE}")
set(built "${TRANSOM_CARGO_DIR}/${TRANSOM_LINUX_TARGET}/${folder}")
set(here "${CMAKE_CURRENT_BINARY_DIR}")

# Only cargo knows whether the libraries are stale, so it is asked in each build.
add_custom_target(transom-build
  COMMAND "${TRANSOM_CARGO}" build --quiet --locked ${flags} ${TRANSOM_CARGO_FLAGS}
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}/libtransom.so" "${here}/libtransom.so.1"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${built}/libtransom.a" "${here}/libtransom.a"
  BYPRODUCTS "${here}/libtransom.so.1" "${here}/libtransom.a"
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
  VERBATIM)

include(cmake/transom-targets.cmake)
transom_define_targets(GLOBAL "${here}"
  "${CMAKE_CURRENT_SOURCE_DIR}/include" "${CMAKE_CURRENT_SOURCE_DIR}/../../core/c/include")
add_dependencies(transom::shared transom-build)
add_dependencies(transom::static transom-build)
