/* Keeps idle teams on a stack, so that callers who take turns share one team and callers who
 * overlap get one each. */
#include "base/team.h"

#include "base/limits.h"
#include "base/lock.h"
#include "base/machine.h"
#include "base/memory.h"
#include "base/sizes.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

/* Long enough to bridge the gap between back-to-back runs, short beside a video frame. */
#define SPIN_SECONDS 500e-6
#define PAUSES_PER_YIELD 64

typedef enum { SEAT_IDLE, SEAT_INVITED, SEAT_WORKING } seat_state;

/* One worker's mailbox, on a cache line of its own. */
typedef struct {
    _Alignas(CACHE_LINE) _Atomic seat_state state;
    atomic_bool asleep;
    int worker;
    pthread_t thread;
    team_job *job;
    void *context;
    pthread_mutex_t lock;
    pthread_cond_t wake;
} seat;

typedef struct team {
    struct team *next_idle, *next;
    int workers; /* started so far */
    seat seats[MAX_THREADS - 1];
} team;

static struct {
    pthread_mutex_t lock;
    team *idle, *all;
    int workers; /* in all teams */
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void relax(unsigned turn) {
    if (turn % PAUSES_PER_YIELD) spin_pause();
    else sched_yield();
}

static void await_invitation(seat *mine) {
    const double deadline = clock_seconds() + SPIN_SECONDS;
    for (unsigned turn = 1; atomic_load(&mine->state) != SEAT_INVITED; turn++) {
        relax(turn);
        if (turn % PAUSES_PER_YIELD || clock_seconds() < deadline) continue;
        pthread_mutex_lock(&mine->lock);
        atomic_store(&mine->asleep, true);
        if (atomic_load(&mine->state) != SEAT_INVITED) pthread_cond_wait(&mine->wake, &mine->lock);
        atomic_store(&mine->asleep, false);
        pthread_mutex_unlock(&mine->lock);
        return;
    }
}

static void *work(void *argument) {
    seat *mine = argument;
    for (;;) {
        await_invitation(mine);
        seat_state invited = SEAT_INVITED;
        if (!atomic_compare_exchange_strong(&mine->state, &invited, SEAT_WORKING)) continue;
        mine->job(mine->context, mine->worker);
        atomic_store_explicit(&mine->state, SEAT_IDLE, memory_order_release);
    }
    return NULL;
}

static bool start_worker(team *crew) {
    seat *place = &crew->seats[crew->workers];
    *place = (seat){.worker = crew->workers + 1,
                    .lock = PTHREAD_MUTEX_INITIALIZER,
                    .wake = PTHREAD_COND_INITIALIZER};
    /* Signals are the host program's, so workers take none. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool started = pthread_create(&place->thread, NULL, work, place) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!started) return false;
    pthread_detach(place->thread);
    crew->workers++;
    pool.workers++;
    return true;
}

/* A forked child has the teams' memory but none of their threads. */
static void forget_workers(void) {
    for (team *crew = pool.all; crew; crew = crew->next) {
        crew->workers = 0;
        crew->next_idle = crew->next;
    }
    pool.idle = pool.all;
    pool.workers = 0;
}

static void watch_for_fork(void) { pthread_atfork(NULL, NULL, forget_workers); }

/* A team with as many of the `workers` as could be had; NULL if memory ran out. */
static team *borrow_team(int workers) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_fork);
    lock(&pool.lock);
    team *crew = pool.idle;
    if (crew) {
        pool.idle = crew->next_idle;
    } else if ((crew = allocate_aligned(sizeof *crew))) {
        crew->workers = 0;
        crew->next = pool.all;
        pool.all = crew;
    }
    while (crew && crew->workers < workers && pool.workers < MAX_THREADS && start_worker(crew)) {}
    unlock(&pool.lock);
    return crew;
}

void visit_workers(void (*visit)(pthread_t thread, void *context), void *context) {
    lock(&pool.lock);
    for (const team *crew = pool.all; crew; crew = crew->next)
        for (int i = 0; i < crew->workers; i++) visit(crew->seats[i].thread, context);
    unlock(&pool.lock);
}

static void invite(seat *place, team_job *job, void *context) {
    place->job = job;
    place->context = context;
    atomic_store(&place->state, SEAT_INVITED);
    if (!atomic_load(&place->asleep)) return;
    pthread_mutex_lock(&place->lock);
    pthread_cond_signal(&place->wake);
    pthread_mutex_unlock(&place->lock);
}

/* Withdraws an invitation that was not taken up, or waits for the worker to finish. */
static void dismiss(seat *place) {
    seat_state invited = SEAT_INVITED;
    if (atomic_compare_exchange_strong(&place->state, &invited, SEAT_IDLE)) return;
    for (unsigned turn = 1; atomic_load(&place->state) != SEAT_IDLE; turn++) relax(turn);
}

void team_run(int threads, team_job *job, void *context) {
    team *crew = threads > 1 ? borrow_team(threads - 1) : NULL;
    const int workers = crew ? MIN(crew->workers, threads - 1) : 0;
    for (int i = 0; i < workers; i++) invite(&crew->seats[i], job, context);
    job(context, 0);
    for (int i = 0; i < workers; i++) dismiss(&crew->seats[i]);
    if (!crew) return;
    lock(&pool.lock);
    crew->next_idle = pool.idle;
    pool.idle = crew;
    unlock(&pool.lock);
}

typedef struct {
    atomic_size_t next;
    size_t count;
    team_item *item;
    void *context;
} item_queue;

static void take_items(void *context, int worker) {
    item_queue *queue = context;
    for (size_t index; (index = atomic_fetch_add(&queue->next, 1)) < queue->count;)
        queue->item(queue->context, index, worker);
}

void team_for(int threads, size_t count, team_item *item, void *context) {
    item_queue queue = {.count = count, .item = item, .context = context};
    team_run((int)MIN((size_t)threads, count), take_items, &queue);
}
