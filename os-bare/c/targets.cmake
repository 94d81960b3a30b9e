# Defines transom::bare and transom::freertos, from the paths in transom_library, transom_headers and
# transom_port. The source tree and a bundle both include it.
add_library(transom::bare STATIC IMPORTED GLOBAL)
set_target_properties(transom::bare PROPERTIES
  IMPORTED_LOCATION "${transom_library}"
  INTERFACE_INCLUDE_DIRECTORIES "${transom_headers}"
  INTERFACE_COMPILE_DEFINITIONS "${transom_definitions}"
  # Without it, the image gets every call.
  INTERFACE_LINK_OPTIONS "LINKER:--gc-sections")

# The port is compiled as part of the firmware, with its FreeRTOSConfig.h.
add_library(transom::freertos INTERFACE IMPORTED GLOBAL)
set_target_properties(transom::freertos PROPERTIES
  INTERFACE_SOURCES "${transom_port}"
  INTERFACE_LINK_LIBRARIES transom::bare)
