# Defines the targets, for an installed copy and a checkout alike.
# transom_define_targets(GLOBAL|"" FOLDER-OF-LIBRARIES FOLDER-OF-HEADERS...)
function(transom_define_targets scope libraries)
  add_library(transom::shared SHARED IMPORTED ${scope})
  set_target_properties(transom::shared PROPERTIES
    IMPORTED_LOCATION "${libraries}/libtransom.so.1"
    IMPORTED_SONAME libtransom.so.1
    INTERFACE_INCLUDE_DIRECTORIES "${ARGN}")

  add_library(transom::static STATIC IMPORTED ${scope})
  set_target_properties(transom::static PROPERTIES
    IMPORTED_LOCATION "${libraries}/libtransom.a"
    INTERFACE_INCLUDE_DIRECTORIES "${ARGN}"
    INTERFACE_LINK_LIBRARIES "pthread;dl;m;rt;util"
    INTERFACE_LINK_OPTIONS "LINKER:--gc-sections")

  add_library(transom::transom INTERFACE IMPORTED ${scope})
  if(TRANSOM_STATIC)
    target_link_libraries(transom::transom INTERFACE transom::static)
  else()
    target_link_libraries(transom::transom INTERFACE transom::shared)
  endif()
endfunction()
