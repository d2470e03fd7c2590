cgroup_sources = files('cgroup.c')
