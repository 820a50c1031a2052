specinf_preloaded_library(specinf_cpu ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  entry.cpp filler.cpp operators.cpp pinning.cpp trainer.cpp waits.cpp)
# A cancelled thread unwinds through the wrappers, which must have no cleanup for that.
set_source_files_properties(waits.cpp PROPERTIES COMPILE_OPTIONS -fno-exceptions)
target_compile_options(specinf_cpu PRIVATE -ftls-model=initial-exec)

set(glue ${PROJECT_SOURCE_DIR}/python/site/sitecustomize.py)
configure_file(${glue} ${PROJECT_BINARY_DIR}/${SPECINF_LIBRARY_DIR}/site/sitecustomize.py COPYONLY)
install(FILES ${glue} DESTINATION ${SPECINF_LIBRARY_DESTINATION}/site)
