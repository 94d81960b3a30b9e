# A user's project. It gets Transom from the checkout CHECKOUT, or else from an installed copy.
cmake_minimum_required(VERSION 3.20)
project(user LANGUAGES C)

if(CHECKOUT)
  add_subdirectory("${CHECKOUT}/os-linux/c" library)
else()
  find_package(transom 999 QUIET)
  if(transom_FOUND)
    message(FATAL_ERROR "a release that is too old was accepted")
  endif()
  find_package(transom 0.1 REQUIRED)
  find_package(transom REQUIRED)
endif()

foreach(kind transom shared static)
  add_executable(${kind} main.c)
  target_link_libraries(${kind} PRIVATE transom::${kind})
endforeach()
