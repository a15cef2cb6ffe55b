/* The cores that the process may use. The calls for big and little ones are in lanner.h. */
#ifndef LANNER_BASE_CORES_H
#define LANNER_BASE_CORES_H

/* Cores that the affinity mask and the cgroup quota allow. */
int available_cores(void);

/* The tightest quota on the cgroups that the file `membership` lists, and on those above them, in
 * whole cores. `mount` is the folder of the cgroups. MAX_THREADS if there is no quota. */
long quota_cores(const char *membership, const char *mount);

/* The least speed of a big core, given those of all cores; 0 where a speed is unknown. */
long least_big_speed(const long *speeds, int count);

#endif
