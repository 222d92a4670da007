#include "outputs/authors.h"

#include "caller.h"

bool stg_authors_include(const struct stg_authors *authors, pid_t process)
{
    for (size_t i = 0; i < STG_AUTHORS_MAX; i++) {
        if (authors->processes[i] == process)
            return true;
    }
    return authors->anyone || process == 0;
}

/* One that has ended gives up its place, but for the opener. */
static int32_t *find_place(struct stg_authors *authors)
{
    for (size_t i = 0; i < STG_AUTHORS_MAX; i++) {
        int32_t *place = &authors->processes[i];
        if (*place == 0 || (i > 0 && stg_process_of(*place) == 0))
            return place;
    }
    return NULL;
}

void stg_authors_add(struct stg_authors *authors, pid_t thread)
{
    if (authors->anyone || (thread != 0 && thread == authors->last_thread))
        return;
    authors->last_thread = thread;
    pid_t process = stg_process_of(thread);
    if (process != 0 && stg_authors_include(authors, process))
        return;
    int32_t *place = process != 0 ? find_place(authors) : NULL;
    if (place)
        *place = process;
    else
        authors->anyone = true;
}

void stg_authors_note_close(struct stg_authors *authors, pid_t process)
{
    authors->anyone |= process == authors->processes[0];
}
