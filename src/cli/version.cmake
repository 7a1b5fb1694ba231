# Run at build time: writes OUTPUT, the definitions for version.h, from VERSION and the checkout at SOURCE.
function(ask_git result fallback)
  execute_process(COMMAND git --git-dir ${SOURCE}/.git ${ARGN}
                  OUTPUT_VARIABLE answer RESULT_VARIABLE status OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(answer ${fallback})
  endif()
  set(${result} ${answer} PARENT_SCOPE)
endfunction()

ask_git(commit unknown rev-parse --short HEAD)
ask_git(number 0 rev-list --count HEAD)
file(WRITE ${OUTPUT} "#include \"cli/version.h\"
const char* const ochre::cli::version = \"${VERSION}\";
const char* const ochre::cli::build_commit = \"${commit}\";
const int ochre::cli::build_number = ${number};
")
