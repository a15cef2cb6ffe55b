/* Telling big cores from little ones. The calls that use this are in lanner.h. */
#ifndef LANNER_BASE_CORES_H
#define LANNER_BASE_CORES_H

/* The least speed of a big core, given those of all cores; 0 where a speed is unknown. */
long least_big_speed(const long *speeds, int count);

#endif
