/* Going on without the threads that a drive will not give back.
 *
 * A call into a drive that hangs cannot be cancelled, and whatever its thread holds must stay as it
 * is. So the drive's jobs are disowned: their orders end, and their objects may have new jobs on
 * other drives. If the calls do return, the old jobs run to their end and tell nobody. */
#include "inspect/inspection.h"
#include "stage/state.h"

#include <search.h>

struct roundup {
    const struct stg_bay *bay;
    struct stg_job **jobs;
    size_t count;
};

static void round_up(const void *node, VISIT visit, void *context)
{
    struct roundup *roundup = context;
    struct stg_job *job = *(struct stg_job *const *)node;
    if ((visit == leaf || visit == postorder) && job->bay == roundup->bay)
        roundup->jobs[roundup->count++] = job;
}

static void refuse_loaded(struct stg_stager *stager, struct stg_bay *bay)
{
    for (struct stg_piece *piece; (piece = TAILQ_FIRST(&bay->loaded));) {
        struct stg_job *job = piece->task->job;
        stg_piece_move(piece, NULL);
        stager->unwritten_bytes -= piece->range.length;
        stg_task_piece_done(stager, piece, false);
        stg_job_advance(stager, job);
    }
}

void stg_stager_abandon(struct stg_stager *stager, const struct stg_drive *drive)
{
    struct stg_bay *bay = &stager->bays[drive - stager->shelf->drives];
    STG_LOCKED(&stager->lock);
    if (stager->stopping)
        return;
    STG_AUTO_FREE struct stg_job **jobs = stg_alloc(stager->job_count, sizeof *jobs);
    struct roundup roundup = { bay, jobs, 0 };
    twalk_r(stager->jobs, round_up, &roundup);
    for (size_t i = 0; i < roundup.count; i++) {
        bool holds_inspector =
            jobs[i]->inspection && jobs[i]->inspection->state == STG_INSPECTION_BUSY;
        if (holds_inspector && stager->inspector_count < STG_COUNT(stager->inspectors))
            stager->inspectors[stager->inspector_count++] =
                stg_thread_start("inspector", stg_inspector_run, stager);
        stg_job_disown(stager, jobs[i], &drive->failure);
    }
    refuse_loaded(stager, bay);
    stager->tasks_max += bay->tasks;
    pthread_cond_broadcast(&stager->task_closed);
    stg_movers_wake(stager);
}
