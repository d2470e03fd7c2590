cgroup_sources = files(
  'cgroup.c',
  'dbus.c',
  'directory.c',
  'hierarchy.c',
  'oom.c',
  'placement.c',
  'scope.c',
  'settings.c',
)
