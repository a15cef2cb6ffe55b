/* Mutexes that fork() waits for, so that a child never inherits one that is held. */
#ifndef LANNER_BASE_LOCK_H
#define LANNER_BASE_LOCK_H

#include <pthread.h>

void lock(pthread_mutex_t *mutex);
void unlock(pthread_mutex_t *mutex);

#endif
