/* The frame of every daemon, run in a child process that notes each callback in a pipe. */
#include "check.h"

#include "shardstage/daemon.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define CONFIG "[cluster]\nkey_file = ^/key\nrun_dir = ^/run\n"

struct child {
    pid_t pid;
    FILE *notes;
    struct stg_error outcome; /* of starting */
};

static int notes_fd;

static void note(const char *event, const struct stg_config *config)
{
    const char *region = stg_config_getenv(config, "AWS_REGION");
    dprintf(notes_fd, "%s rack=%s fetches=%d region=%s\n", event, config->cache.rack,
            (int)config->cache.fetches, region ? region : "");
}

static int on_start(const struct stg_config *config, const struct stg_key *key, void **state,
                    struct stg_error *err)
{
    (void)key, (void)state;
    if (strcmp(config->name, "full") == 0)
        return stg_fail(err, ENOSPC, "free some", "the disk is full");
    if (strcmp(config->name, "quitter") == 0)
        stg_daemon_quit(6);
    note("start", config);
    return 0;
}

static void on_reload(void *state, const struct stg_config *config)
{
    (void)state;
    note("reload", config);
}

static void on_stop(void *state)
{
    (void)state;
    dprintf(notes_fd, "stop\n");
}

static int run_daemon(int ready_fd, const char *option)
{
    static const struct stg_daemon_spec spec = {
        .program = "trial", .summary = "", .start = on_start, .reload = on_reload, .stop = on_stop
    };
    STG_AUTO_FREE char *ready = stg_format("--ready-fd=%d", ready_fd);
    const char *words[] = {
        "trial", ready, here("--config=^/conf"), here("--pid-file=^/pid"), "--set=cache.fetches=3",
        option,  NULL
    };
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(open(here("^/log"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), STDERR_FILENO);
    return stg_daemon_main(&spec, STG_COUNT(words) - 1, (char **)words);
}

static struct child spawn(const char *option)
{
    int ready[2], notes[2];
    if (pipe2(ready, O_CLOEXEC) < 0 || pipe2(notes, O_CLOEXEC) < 0)
        stop_test("cannot make a pipe");
    fflush(NULL);
    struct child child = { .pid = fork() };
    notes_fd = notes[1];
    if (child.pid == 0)
        exit(run_daemon(ready[1], option));
    close(ready[1]);
    close(notes[1]);
    child.notes = fdopen(notes[0], "r");
    assert_int_equal(read(ready[0], &child.outcome, sizeof child.outcome), sizeof child.outcome);
    close(ready[0]);
    return child;
}

static void assert_notes(const struct child *child, const char *expected)
{
    char line[128] = "";
    assert_non_null(fgets(line, sizeof line, child->notes));
    assert_string_equal(stg_trim(line), expected);
}

static int exit_status(const struct child *child)
{
    int status = 0;
    assert_int_equal(waitpid(child->pid, &status, 0), child->pid);
    fclose(child->notes);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static void prepare(void)
{
    struct stg_error err;
    unsetenv("AWS_REGION");
    put_file("^/conf", CONFIG "[cache]\nrack = a");
    assert_ok(stg_key_generate(here("^/key"), &err));
}

TEST(a_daemon_starts_reloads_and_stops_cleanly)
{
    prepare();
    struct child child = spawn("--name=n");
    assert_int_equal(child.outcome.code, 0);
    assert_int_equal(stg_daemon_pid(here("^/pid")), child.pid);
    assert_int_equal(access(here("^/run"), W_OK), 0);
    assert_notes(&child, "start rack=a fetches=3 region=");
    put_file("^/conf", CONFIG "[cache]\nrack = b\nfetches = 9");
    kill(child.pid, SIGHUP);
    assert_notes(&child, "reload rack=b fetches=3 region=");
    kill(child.pid, SIGTERM);
    assert_notes(&child, "stop");
    assert_int_equal(exit_status(&child), 0);
    assert_int_equal(stg_daemon_pid(here("^/pid")), 0);
}

TEST(a_reload_hands_over_variables_and_survives_a_bad_file)
{
    struct stg_error err;
    prepare();
    struct child child = spawn("--name=n");
    assert_notes(&child, "start rack=a fetches=3 region=");
    put_file("^/conf", "[cahce]");
    assert_fails(stg_daemon_reload(here("^/pid"), &err), EINVAL, "keeping the old configuration");
    put_file("^/conf", CONFIG "[cache]\nrack = b");
    setenv("AWS_REGION", "north", 1);
    assert_ok(stg_daemon_reload(here("^/pid"), &err));
    assert_notes(&child, "reload rack=b fetches=3 region=north");
    kill(child.pid, SIGHUP);
    assert_notes(&child, "reload rack=b fetches=3 region=north");
    kill(child.pid, SIGINT);
    assert_int_equal(exit_status(&child), 0);
}

TEST(a_pid_file_admits_one_daemon_and_is_free_once_that_is_killed)
{
    struct stg_error err;
    prepare();
    for (int life = 0; life < 2; life++) {
        struct child first = spawn("--name=n"), second = spawn("--name=n");
        assert_int_equal(first.outcome.code, 0);
        assert_int_equal(second.outcome.code, EBUSY);
        assert_int_equal(exit_status(&second), 1);
        assert_ok(stg_daemon_reload(here("^/pid"), &err));
        kill(first.pid, SIGKILL);
        assert_int_equal(exit_status(&first), -SIGKILL);
        assert_int_equal(stg_daemon_pid(here("^/pid")), 0);
        assert_fails(stg_daemon_reload(here("^/pid"), &err), EHOSTUNREACH, "cannot connect");
    }
}

TEST(a_failed_start_is_reported_with_its_cause_and_status)
{
    static const struct {
        const char *option, *words;
        int status;
    } cases[] = {
        { "--frobnicate", "--frobnicate is not an option", 2 },
        { "--name", "--name needs a value", 2 },
        { "stray", "unexpected argument", 2 },
        { "--name=../x", "not a valid name", 2 },
        { "--set=view.mont=/m", "unknown key 'mont'", 2 },
        { "--set=cluster.key_file=^/absent", "cannot read the cluster key", 2 },
        { "--name=full", "the disk is full", 5 },
    };
    prepare();
    EACH (it, cases) {
        struct child child = spawn(here(it->option));
        assert_contains(child.outcome.cause, it->words);
        assert_int_equal(exit_status(&child), it->status);
    }
}

TEST(a_daemon_that_quits_is_stopped_and_keeps_its_status)
{
    prepare();
    struct child child = spawn("--name=quitter");
    assert_notes(&child, "start rack=a fetches=3 region=");
    assert_notes(&child, "stop");
    assert_int_equal(exit_status(&child), 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(a_daemon_starts_reloads_and_stops_cleanly),
        scratch_test(a_reload_hands_over_variables_and_survives_a_bad_file),
        scratch_test(a_pid_file_admits_one_daemon_and_is_free_once_that_is_killed),
        scratch_test(a_failed_start_is_reported_with_its_cause_and_status),
        scratch_test(a_daemon_that_quits_is_stopped_and_keeps_its_status),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
