/* A target as libFuzzer sees it. With $FUZZ_CORPUS set, it first writes its seeds there. */
#include "fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t max_size);

void fuzz_seed(const void *bytes, size_t size)
{
    fuzz_save(getenv("FUZZ_CORPUS"), bytes, size);
}

int LLVMFuzzerInitialize(__attribute__((unused)) int *argc, __attribute__((unused)) char ***argv)
{
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    if (getenv("FUZZ_CORPUS"))
        fuzz_seeds();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    fuzz_run(bytes, size);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t max_size, unsigned seed)
{
    uint64_t state = seed;
    return draw(&state) % 3 == 0 ? fuzz_swap_value(bytes, size, max_size, &state)
                                 : LLVMFuzzerMutate(bytes, size, max_size);
}
