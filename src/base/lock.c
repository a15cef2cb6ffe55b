/* Whoever holds a mutex also holds a shared lock, which fork() takes for itself alone. */
#include "base/lock.h"

static pthread_rwlock_t no_fork = PTHREAD_RWLOCK_INITIALIZER;
static _Thread_local int held; /* taking the shared lock twice could wait behind a fork for ever */

static void before_fork(void) { pthread_rwlock_wrlock(&no_fork); }
static void in_parent(void) { pthread_rwlock_unlock(&no_fork); }
static void in_child(void) { pthread_rwlock_init(&no_fork, NULL); }
static void watch_for_fork(void) { pthread_atfork(before_fork, in_parent, in_child); }

void lock(pthread_mutex_t *mutex) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_fork);
    if (held++ == 0) pthread_rwlock_rdlock(&no_fork);
    pthread_mutex_lock(mutex);
}

void unlock(pthread_mutex_t *mutex) {
    pthread_mutex_unlock(mutex);
    if (--held == 0) pthread_rwlock_unlock(&no_fork);
}
