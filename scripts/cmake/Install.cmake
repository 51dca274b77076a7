# What is installed, and the packages. The tools find their modules and configs relative to their own bin/, so an
# installation can be moved, and the build folder is laid out like one.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # for libraries outside the system's folders, such as conda's

file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/dew ${PROJECT_BINARY_DIR}/share/man/man1
  ${PROJECT_BINARY_DIR}/share/bash-completion/completions)
if(POLICY CMP0205)
  cmake_policy(SET CMP0205 NEW) # where links are not possible, copy the folder with its files
endif()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/configs ${PROJECT_BINARY_DIR}/share/dew/configs SYMBOLIC COPY_ON_ERROR)

install(DIRECTORY configs DESTINATION share/dew)
install(DIRECTORY scripts/examples DESTINATION share/dew USE_SOURCE_PERMISSIONS)
install(DIRECTORY docs DESTINATION share/doc/dew)
install(FILES README.md DESTINATION share/doc/dew)

# A tool prints its own man page and completion, so they cannot fall behind its --help.
function(dew_install_tool tool)
  install(TARGETS ${tool} DESTINATION bin)
  if(CMAKE_CROSSCOMPILING)
    return()
  endif()
  set(page ${PROJECT_BINARY_DIR}/share/man/man1/${tool}.1)
  set(completion ${PROJECT_BINARY_DIR}/share/bash-completion/completions/${tool})
  add_custom_command(TARGET ${tool} POST_BUILD
    COMMAND ${tool} --generate man > ${page}
    COMMAND ${tool} --generate bash > ${completion}
    BYPRODUCTS ${page} ${completion})
  install(FILES ${page} DESTINATION share/man/man1)
  install(FILES ${completion} DESTINATION share/bash-completion/completions)
endfunction()

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS AND NOT compiler_is_from_conda)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_CONTACT "The dew project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "From raw data to a trained transformer, on the command line")
set(CPACK_PACKAGE_DESCRIPTION "Five programs that tokenize, window, train, sample and manage checkpoints,
on CPUs and NVIDIA GPUs, alone or on a cluster. They need no Python.")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "${CPACK_PACKAGE_DESCRIPTION}")
set(CPACK_PACKAGE_FILE_NAME dew-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS libopenblas0-pthread) # the serial build gives wrong products to two callers
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, openmpi-bin")
include(CPack)
