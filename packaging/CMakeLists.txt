# SPDX-License-Identifier: Apache-2.0
# What an installation has besides programs and the SDK.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME berth)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC)
install(FILES completions/berth.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME berth)
install(FILES completions/berth.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
install(FILES completions/_berth DESTINATION ${BERTH_ZSH_COMPLETION_DIR})

if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  add_custom_command(OUTPUT berth.1 COMMAND berth __man > berth.1 DEPENDS berth berth-cli)
  add_custom_target(man-page ALL DEPENDS berth.1)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/berth.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  add_custom_target(cli-reference COMMAND berth __markdown > ${PROJECT_SOURCE_DIR}/docs/reference/cli.md DEPENDS berth berth-cli)
endif()

# A unit names its program's whole path, which is known only when it is installed.
function(berth_install_daemon name component)
  install(FILES man/${name}.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8 COMPONENT ${component})
  install(CODE "
    get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}\" ABSOLUTE)
    cmake_path(APPEND prefix \"${CMAKE_INSTALL_BINDIR}\" OUTPUT_VARIABLE BINDIR)
    cmake_path(APPEND prefix \"${BERTH_SYSTEMD_UNIT_DIR}\" OUTPUT_VARIABLE units)
    configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/systemd/${name}.service.in\" \"\$ENV{DESTDIR}\${units}/${name}.service\" @ONLY)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${units}/${name}.service\")" COMPONENT ${component})
endfunction()

berth_install_daemon(berthd berth-node)
berth_install_daemon(berth-controller berth-controller)
