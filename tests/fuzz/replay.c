/* A target as a unit test, which needs no clang: each seed, and a few changes of it. */
#include "fuzz.h"

#define CHANGES 8

static unsigned seed_count;

void fuzz_seed(const void *bytes, size_t size)
{
    uint64_t seed = ++seed_count;
    assert_in_range(size, 1, FUZZ_INPUT_MAX);
    fuzz_run(bytes, size);
    for (int i = 0; i < CHANGES; i++) {
        uint8_t changed[FUZZ_INPUT_MAX];
        memcpy(changed, bytes, size);
        if (i % 2)
            changed[draw(&seed) % size] = (uint8_t)draw(&seed);
        fuzz_run(changed, i % 2 ? size : fuzz_swap_value(changed, size, sizeof changed, &seed));
    }
}

TEST(the_seeds_and_their_neighbours_break_no_promise)
{
    fuzz_seeds();
    assert_true(seed_count > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_seeds_and_their_neighbours_break_no_promise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
