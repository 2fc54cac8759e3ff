# SPDX-License-Identifier: Apache-2.0
# What an installation has besides programs and the SDK.
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME berth)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)
install(FILES completions/berth.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME berth)
install(FILES completions/berth.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
install(FILES completions/_berth DESTINATION ${BERTH_ZSH_COMPLETION_DIR})

# These pages are committed, so that a cross build has them too.
install(FILES man/berth.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
add_custom_target(cli-reference COMMAND berth __markdown > ${PROJECT_SOURCE_DIR}/docs/reference/cli.md
                  COMMAND berth __man > ${CMAKE_CURRENT_SOURCE_DIR}/man/berth.1 DEPENDS berth berth-cli)

# A unit names its program's whole path, which is known only when it is installed.
function(berth_install_unit name component)
  install(CODE "
    get_filename_component(prefix \"\${CMAKE_INSTALL_PREFIX}\" ABSOLUTE)
    cmake_path(APPEND prefix \"${CMAKE_INSTALL_BINDIR}\" OUTPUT_VARIABLE BINDIR)
    cmake_path(APPEND prefix \"${BERTH_INSTALLED_HELPERS}\" OUTPUT_VARIABLE HELPERS)
    cmake_path(APPEND prefix \"${BERTH_SYSTEMD_UNIT_DIR}\" OUTPUT_VARIABLE units)
    set(LOCALSTATEDIR \"${CMAKE_INSTALL_FULL_LOCALSTATEDIR}\")
    configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/systemd/${name}.service.in\" \"\$ENV{DESTDIR}\${units}/${name}.service\" @ONLY)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${units}/${name}.service\")" COMPONENT ${component})
endfunction()

# Its file is never overwritten, and an installation under a private prefix writes nothing outside that.
function(berth_install_daemon name file component)
  berth_install_unit(${name} ${component})
  install(FILES man/${name}.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8 COMPONENT ${component})
  install(FILES man/${name}.yaml.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5 COMPONENT ${component})
  install(CODE "
    set(folder \"${CMAKE_INSTALL_FULL_SYSCONFDIR}/berth\")
    cmake_path(IS_PREFIX CMAKE_INSTALL_PREFIX \"\${folder}\" is_inside)
    if(NOT EXISTS \"\$ENV{DESTDIR}\${folder}/${file}\" AND (is_inside OR CMAKE_INSTALL_PREFIX MATCHES \"^/usr(/local)?$\"))
      file(INSTALL \"${PROJECT_SOURCE_DIR}/docs/examples/${file}\" DESTINATION \"\${folder}\")
    endif()" COMPONENT ${component})
endfunction()

berth_install_daemon(berthd berthd.yaml berth-node)
berth_install_daemon(berth-controller controller.yaml berth-controller)
berth_install_unit(berth-workloads berth-node)
berth_install_unit(berth-shutdown berth-node)
install(FILES systemd/70-berth.link systemd/70-berth.network DESTINATION ${BERTH_SYSTEM_DIR}/systemd/network COMPONENT berth-node)
install(FILES systemd/berth.sysusers RENAME berth.conf DESTINATION ${BERTH_SYSTEM_DIR}/sysusers.d COMPONENT berth-node)
install(FILES systemd/99-z-berth.rules DESTINATION ${BERTH_SYSTEM_DIR}/udev/rules.d COMPONENT berth-node)

# Only on request, since it takes the place of Docker's own socket.
configure_file(systemd/berth-docker-socket.tmpfiles.in berth-docker-socket.conf @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/berth-docker-socket.conf DESTINATION ${BERTH_SYSTEM_DIR}/tmpfiles.d
        COMPONENT berth-docker-socket EXCLUDE_FROM_ALL)
