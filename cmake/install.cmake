# What `cmake --install` gives: the libraries, their headers, the command, and the files by which
# find_package() and pkg-config find them. The installed folder may be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# In an archive, hidden symbols still clash with a program's own. So the one that is installed holds
# a single object, in which they have been resolved and made local.
set(merged ${PROJECT_BINARY_DIR}/lanner.o)
if(NOT APPLE)
  set(localize COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${merged})
endif()
add_custom_command(OUTPUT ${merged} DEPENDS lanner_static COMMAND_EXPAND_LISTS
                   COMMAND ${CMAKE_LINKER} -r -o ${merged} ${objects} ${localize})
add_library(lanner_archive STATIC ${merged})
set_target_properties(lanner_archive PROPERTIES
  OUTPUT_NAME lanner EXPORT_NAME static LINKER_LANGUAGE C)
target_link_libraries(lanner_archive PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})

set_target_properties(lanner PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
install(TARGETS lanner lanner_archive EXPORT lanner INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE FILES_MATCHING PATTERN "lanner*.h" PATTERN VX EXCLUDE)
install(FILES LICENSE TYPE DOC)
if(LANNER_COMMAND)
  install(TARGETS lanner_command)
endif()

set(pkg_config_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH headers ${pkg_config_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
function(install_pkg_config name description libraries)
  configure_file(cmake/package.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
install_pkg_config(lanner "Runs ONNX and ncnn networks" -llanner)

if(LANNER_OPENVX)
  set_target_properties(openvx PROPERTIES INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
  install(TARGETS openvx vx_nn EXPORT lanner INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(FILES ${vx_nn_file} TYPE LIB)
  install(DIRECTORY include/ TYPE INCLUDE FILES_MATCHING PATTERN "vx*.h")
  install_pkg_config(lanner-openvx "OpenVX's neural-network calls on Lanner" "-lopenvx -lvx_nn")
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lanner)
write_basic_package_version_file(lanner-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT lanner NAMESPACE lanner:: FILE lanner-targets.cmake DESTINATION ${package_folder})
install(FILES cmake/lanner-config.cmake ${PROJECT_BINARY_DIR}/lanner-config-version.cmake
        DESTINATION ${package_folder})
