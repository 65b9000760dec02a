/* Does its own pointer arithmetic, and hands the pointers to the kernels of examples/kernels.rs. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "falx.h"

struct link {
    struct link *next;
    int64_t value;
};

FalxStatus saxpy(const FalxMapper *mapper, size_t len, float a, const float *x, float *y);
FalxStatus sum_list(const FalxMapper *mapper, const struct link *head, int64_t *out);

static void check(int holds, int line) {
    if (!holds) {
        fprintf(stderr, "program.c:%d failed; the last error is: %s\n", line, falx_last_error());
        exit(1);
    }
}

#define CHECK(condition) check(condition, __LINE__)
#define OK(call) CHECK((call) == FALX_STATUS_OK)
#define FAILS(call, status, words) \
    CHECK((call) == FALX_STATUS_##status && strstr(falx_last_error(), words))

static void *allocate(const FalxMapper *mapper, size_t bytes) {
    void *block;
    OK(falx_malloc(mapper, bytes, &block));
    return block;
}

static void arrays(const FalxMapper *mapper, uintptr_t first) {
    float host[6] = {1, 2, 3, 4, 5, 6};
    float *x = allocate(mapper, sizeof host), *y = allocate(mapper, sizeof host);
    size_t n;
    CHECK((uintptr_t)x == first && allocate(mapper, 0) == NULL);
    OK(falx_offset(mapper, x + 3, &n));
    CHECK(n == 12);

    OK(falx_memcpy_from_host(mapper, x, host, sizeof host));
    OK(falx_memcpy(mapper, y, x, sizeof host));
    OK(falx_memset(mapper, y + 5, 0, sizeof *y));
    OK(saxpy(mapper, 3, 10, x + 3, y + 1));
    OK(falx_memcpy_to_host(mapper, host, y, sizeof host));
    CHECK(memcmp(host, (float[]){1, 42, 53, 64, 5, 0}, sizeof host) == 0);

    void *none;
    FAILS(saxpy(mapper, 4, 1, x + 3, y), INVALID_POINTER, "no room");
    FAILS(falx_memcpy(mapper, x + 1, x, 8), INVALID_ARGUMENT, "overlap");
    FAILS(falx_memcpy_to_host(mapper, NULL, x, 4), INVALID_ARGUMENT, "`to` is null");
    FAILS(falx_malloc(mapper, SIZE_MAX, &none), LIMIT_EXCEEDED, "overflows");
    FAILS(falx_malloc(mapper, 1, NULL), INVALID_ARGUMENT, "`out` is null");
    OK(falx_free(mapper, y + 2));
    FAILS(falx_free(mapper, y), INVALID_POINTER, "no live block");
    OK(falx_count(mapper, &n));
    CHECK(n == 1);
    OK(falx_clear(mapper));
    OK(falx_count(mapper, &n));
    CHECK(n == 0);
}

static void list(const FalxMapper *mapper) {
    struct link *head = NULL;
    int64_t sum;
    for (int64_t value = 1; value <= 100; value++) {
        struct link link = {head, value};
        head = allocate(mapper, sizeof link);
        OK(falx_memcpy_from_host(mapper, head, &link, sizeof link));
    }
    OK(sum_list(mapper, head, &sum));
    CHECK(sum == 5050);
    OK(falx_free(mapper, (void *)0x1010));
    FAILS(sum_list(mapper, head, &sum), PANIC, "0x1010");
    FAILS(sum_list(falx_legacy_mapper(), head, &sum), PANIC, "legacy");
}

int main(void) {
    FalxMapper *mapper;
    FAILS(falx_mapper_new(0, &mapper), INVALID_POINTER, "null");
    FAILS(falx_clear(NULL), INVALID_ARGUMENT, "`mapper` is null");
    OK(falx_mapper_new(4096, &mapper));
    arrays(mapper, 4096);
    arrays(falx_legacy_mapper(), (uintptr_t)1 << 48);
    list(mapper);
    OK(falx_mapper_delete(mapper));
    puts("the C program passed");
}
