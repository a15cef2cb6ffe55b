/* Thread teams, shared by the whole process. A team's workers spin briefly after a job and then
 * sleep. They are started when first needed, and again in a forked child. */
#ifndef LANNER_BASE_TEAM_H
#define LANNER_BASE_TEAM_H

#include <pthread.h>
#include <stddef.h>

typedef void team_job(void *context, int worker);

/* Calls `job` as worker 0 on this thread, and as workers 1 to threads - 1 on those of a team that
 * turn up before worker 0 returns. None may turn up, so worker 0 must be able to do all the work.
 * Returns when every worker that began has finished. The floating-point mode is the job's own
 * business: see flush_denormals(). */
void team_run(int threads, team_job *job, void *context);

typedef void team_item(void *context, size_t index, int worker);

/* Calls `item` once for each index below `count`, handing them out in order. */
void team_for(int threads, size_t count, team_item *item, void *context);

/* Calls `visit` on each worker thread that has been started. */
void visit_workers(void (*visit)(pthread_t thread, void *context), void *context);

#endif
