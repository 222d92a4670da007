#include "work/directory.h"

#include "accounts.h"
#include "shardstage/system.h"
#include "shardstage/text.h"
#include "work/listing.h"
#include "work/names.h"
#include "work/threads.h"

#include <errno.h>
#include <search.h>
#include <string.h>

#define NAME_BYTES_MAX 1024 /* a longer text is no one's name */
/* Facts about names and groups, of which a caller can make up any number. */
#define WORDS_MAX 4096

/* Renewals have threads of their own, so that they cannot take all from the calls. */
enum lane { NEEDED, RENEWED, LANES };
static const size_t threads_max[LANES] = { [NEEDED] = 64, [RENEWED] = 8 };

struct question {
    bool group;
    const char *name; /* for its id; or NULL, for the name of id and a user's groups */
    uint32_t id;
};

struct answer {
    char *name;
    struct stg_person person;
    bool found;
    uint32_t id;
};

struct fact {
    struct question question; /* first, so that it converts */
    struct answer answer;
    int64_t expires_ms;
    bool kept;
    enum { IDLE, QUEUED, ASKED } state;
    enum lane lane;
    TAILQ_ENTRY(fact) in_lane;
    LIST_ENTRY(fact) in_all;
    TAILQ_ENTRY(fact) in_words;

    struct stg_thread thread;
    struct answer next; /* the thread's */
};

struct stg_directory {
    struct stg_service *service;
    void *tree;
    LIST_HEAD(, fact) all;
    TAILQ_HEAD(, fact) words; /* all but users, the oldest first */
    size_t word_count;
    TAILQ_HEAD(, fact) queued[LANES];
    size_t asked[LANES];
};

struct stg_directory *stg_directory_new(struct stg_service *service)
{
    struct stg_directory *directory = stg_alloc(1, sizeof *directory);
    directory->service = service;
    TAILQ_INIT(&directory->words);
    for (size_t lane = 0; lane < LANES; lane++)
        TAILQ_INIT(&directory->queued[lane]);
    return directory;
}

static void clear_answer(struct answer *answer)
{
    free(answer->name);
    free(answer->person.gids);
}

static void free_fact(void *item)
{
    struct fact *fact = item;
    clear_answer(&fact->answer);
    clear_answer(&fact->next);
    free(fact);
}

void stg_directory_free(struct stg_directory *directory)
{
    if (directory)
        tdestroy(directory->tree, free_fact);
    free(directory);
}

static int compare(const void *left, const void *right)
{
    const struct question *a = left, *b = right;
    if (a->group != b->group)
        return a->group - b->group;
    if (a->name && b->name)
        return strcmp(a->name, b->name);
    return a->name ? 1 : b->name ? -1 : (a->id > b->id) - (a->id < b->id);
}

static bool is_user(const struct fact *fact)
{
    return !fact->question.group && !fact->question.name;
}

static struct fact *fact_for(struct stg_directory *directory, struct question question)
{
    struct fact **known = tfind(&question, &directory->tree, compare);
    if (known)
        return *known;
    size_t name_size = question.name ? strlen(question.name) + 1 : 0;
    struct fact *fact = stg_alloc(1, sizeof *fact + name_size);
    fact->question = question;
    if (question.name)
        fact->question.name = memcpy(fact + 1, question.name, name_size);
    fact->answer.name = stg_format("%u", question.id);
    fact->answer.person.uid = question.id;
    if (!tsearch(fact, &directory->tree, compare))
        abort();
    LIST_INSERT_HEAD(&directory->all, fact, in_all);
    if (!is_user(fact)) {
        TAILQ_INSERT_TAIL(&directory->words, fact, in_words);
        directory->word_count++;
    }
    return fact;
}

static struct fact *fact_of_thread(struct stg_thread *thread)
{
    return (struct fact *)((char *)thread - offsetof(struct fact, thread));
}

static int look_up(struct stg_thread *thread, const _Atomic bool *cancelled, struct stg_error *err)
{
    (void)cancelled, (void)err;
    struct fact *fact = fact_of_thread(thread);
    const struct question *question = &fact->question;
    struct answer *next = &fact->next;
    next->person.uid = question->id;
    if (question->name)
        next->found = stg_name_find(question->group, question->name, &next->id);
    else
        next->name =
            question->group ? stg_group_name(question->id) : stg_user_describe(&next->person);
    return 0;
}

/* A name is remembered only for the calls that wait, so that a new account is found at once. */
static void adopt(struct fact *fact)
{
    clear_answer(&fact->answer);
    fact->answer = fact->next;
    fact->next = (struct answer){ 0 };
    fact->expires_ms = fact->question.name ? stg_now_ms() + STG_DIRECTORY_WAIT_MS : INT64_MAX;
    fact->state = IDLE;
}

static bool same_user(const struct answer *one, const struct answer *other)
{
    size_t count = one->person.gid_count;
    return strcmp(one->name, other->name) == 0 && count == other->person.gid_count &&
           (count == 0 || memcmp(one->person.gids, other->person.gids, count * sizeof(gid_t)) == 0);
}

static void on_answer(struct stg_service *service, struct stg_thread *thread,
                      const struct stg_error *error)
{
    (void)error;
    struct fact *fact = fact_of_thread(thread);
    if (is_user(fact) && !same_user(&fact->answer, &fact->next))
        stg_names_changed(service, true);
    adopt(fact);
    service->directory->asked[fact->lane]--;
    stg_server_wake(service->server, STG_TOPIC_DIRECTORY, NULL);
    stg_directory_tick(service->directory);
}

void stg_directory_tick(struct stg_directory *directory)
{
    for (size_t lane = 0; lane < LANES; lane++) {
        struct fact *fact;
        while (directory->asked[lane] < threads_max[lane] &&
               (fact = TAILQ_FIRST(&directory->queued[lane]))) {
            struct stg_error ignored; /* the next tick tries again */
            fact->thread = (struct stg_thread){ .run = look_up, .done = on_answer };
            if (stg_thread_start(directory->service->threads, &fact->thread, &ignored) < 0)
                return;
            TAILQ_REMOVE(&directory->queued[lane], fact, in_lane);
            fact->state = ASKED;
            directory->asked[lane]++;
        }
    }
}

void stg_directory_fill(struct stg_directory *directory)
{
    for (struct fact *fact; (fact = TAILQ_FIRST(&directory->queued[RENEWED]));) {
        TAILQ_REMOVE(&directory->queued[RENEWED], fact, in_lane);
        look_up(&fact->thread, NULL, NULL);
        adopt(fact);
    }
}

bool stg_directory_busy(const struct stg_directory *directory)
{
    return directory->asked[NEEDED] > 0;
}

static void dequeue(struct stg_directory *directory, struct fact *fact)
{
    if (fact->state != QUEUED)
        return;
    TAILQ_REMOVE(&directory->queued[fact->lane], fact, in_lane);
    fact->state = IDLE;
}

static void enqueue(struct stg_directory *directory, struct fact *fact, enum lane lane)
{
    if (lane < fact->lane)
        dequeue(directory, fact);
    if (fact->state != IDLE)
        return;
    fact->state = QUEUED;
    fact->lane = lane;
    TAILQ_INSERT_TAIL(&directory->queued[lane], fact, in_lane);
}

static void forget_word(struct stg_directory *directory, struct fact *fact)
{
    dequeue(directory, fact);
    LIST_REMOVE(fact, in_all);
    TAILQ_REMOVE(&directory->words, fact, in_words);
    directory->word_count--;
    tdelete(fact, &directory->tree, compare);
    free_fact(fact);
}

/* No right depends on a group's name, and a call that waits for a name asks again. */
static void make_room(struct stg_directory *directory)
{
    for (struct fact *fact = TAILQ_FIRST(&directory->words), *next;
         fact && directory->word_count >= WORDS_MAX; fact = next) {
        next = TAILQ_NEXT(fact, in_words);
        if (fact->state != ASKED)
            forget_word(directory, fact);
    }
}

static int need(struct stg_directory *directory, struct fact *fact, struct stg_error *err)
{
    if (stg_now_ms() < fact->expires_ms)
        return 0;
    enqueue(directory, fact, NEEDED);
    stg_directory_tick(directory);
    const struct question *question = &fact->question;
    STG_AUTO_FREE char *who =
        question->name ? stg_format("'%s'", question->name) : stg_format("%u", question->id);
    return stg_fail(err, EINPROGRESS, "check LDAP or sssd there with `getent`, and try again",
                    "the directory service of the orchestrator's host has not answered about %s %s",
                    question->group ? "group" : "user", who);
}

int stg_directory_need_user(struct stg_directory *directory, uid_t uid, struct stg_error *err)
{
    return need(directory, fact_for(directory, (struct question){ .id = uid }), err);
}

int stg_directory_need_group(struct stg_directory *directory, gid_t gid, struct stg_error *err)
{
    return need(directory, fact_for(directory, (struct question){ true, NULL, gid }), err);
}

int stg_directory_parse(struct stg_directory *directory, bool group, const char *name,
                        uint32_t *out, struct stg_error *err)
{
    name += group && name[0] == '@';
    if (strlen(name) > NAME_BYTES_MAX)
        return stg_name_parse_number(group, name, out, err);
    make_room(directory);
    struct fact *fact = fact_for(directory, (struct question){ .group = group, .name = name });
    if (need(directory, fact, err) < 0)
        return -EINPROGRESS;
    if (!fact->answer.found)
        return stg_name_parse_number(group, name, out, err);
    *out = fact->answer.id;
    return 0;
}

static const struct answer *last_answer(struct stg_directory *directory, bool group, uint32_t id)
{
    struct fact *fact = fact_for(directory, (struct question){ .group = group, .id = id });
    if (fact->expires_ms == 0)
        enqueue(directory, fact, RENEWED);
    return &fact->answer;
}

const struct stg_person *stg_directory_person(struct stg_directory *directory, uid_t uid)
{
    return &last_answer(directory, false, uid)->person;
}

const char *stg_directory_name(struct stg_directory *directory, bool group, uint32_t id)
{
    return last_answer(directory, group, id)->name;
}

void stg_directory_keep(struct stg_directory *directory, bool group, uint32_t id)
{
    fact_for(directory, (struct question){ .group = group, .id = id })->kept = true;
}

/* A call that is under way may yet put its user into the catalog, and a listing its group. */
static bool may_forget(const struct stg_directory *directory, const struct fact *fact)
{
    return fact->state != ASKED && !is_user(fact) &&
           (fact->question.name || !stg_listings_running(directory->service->listings));
}

void stg_directory_renew(struct stg_directory *directory)
{
    for (struct fact *fact = LIST_FIRST(&directory->all), *next; fact; fact = next) {
        next = LIST_NEXT(fact, in_all);
        if (fact->kept) {
            fact->kept = false;
            enqueue(directory, fact, RENEWED);
        } else if (may_forget(directory, fact)) {
            forget_word(directory, fact);
        } else {
            fact->expires_ms = 0;
        }
    }
    stg_server_wake(directory->service->server, STG_TOPIC_DIRECTORY, NULL);
}
