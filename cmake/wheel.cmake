# What a wheel holds beside the Python package: the command, and the licences of the picture
# libraries that are linked into it.
if(LANNER_VULKAN AND NOT vulkan_sources)
  message(WARNING "This wheel will have no GPU back end: install glslang and Vulkan's headers")
endif()
if(NOT LANNER_COMMAND)
  return()
endif()
install(TARGETS lanner_command RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
foreach(library jpeg png exif)
  install(FILES /usr/share/doc/lib${library}-dev/copyright OPTIONAL RENAME lib${library}.txt
          DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT python)
endforeach()
