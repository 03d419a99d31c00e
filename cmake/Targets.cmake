set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_compile_options(-Wall -Wextra -fno-semantic-interposition $<$<BOOL:${WICK_WERROR}>:-Werror>)
if(WICK_SANITIZE)
  add_compile_options(-fsanitize=${WICK_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${WICK_SANITIZE})
endif()

# Defines wick::<name>, with its public headers in include/ and private ones in src/.
function(wick_library name)
  add_library(wick_${name} STATIC ${ARGN})
  add_library(wick::${name} ALIAS wick_${name})
  set_target_properties(wick_${name} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(wick_${name} PUBLIC cxx_std_20)
  target_include_directories(wick_${name}
    PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE src)
  install(TARGETS wick_${name} EXPORT wick-targets)
  install(DIRECTORY include/ TYPE INCLUDE)
endfunction()
