# Makes the archive TO of Transom's own object in the archive FROM. The rest of that is Rust's
# memcpy and arithmetic, which would take the place of the C library's in the whole image.
execute_process(COMMAND "${AR}" t "${FROM}" OUTPUT_VARIABLE members COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "transom_bare_c[^\r\n]*\\.o" own "${members}")
if(NOT own)
  message(FATAL_ERROR "${FROM} holds no object of Transom's")
endif()

set(work "${TO}.parts")
file(REMOVE_RECURSE "${work}")
file(MAKE_DIRECTORY "${work}")
execute_process(COMMAND "${AR}" x "${FROM}" ${own} WORKING_DIRECTORY "${work}" COMMAND_ERROR_IS_FATAL ANY)
# With this note in only some objects, GNU ld warns of an executable stack.
execute_process(COMMAND "${OBJCOPY}" --remove-section=.note.GNU-stack ${own}
                WORKING_DIRECTORY "${work}" COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${AR}" rcs new.a ${own} WORKING_DIRECTORY "${work}" COMMAND_ERROR_IS_FATAL ANY)
configure_file("${work}/new.a" "${TO}" COPYONLY)
file(REMOVE_RECURSE "${work}")
