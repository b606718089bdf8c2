/* With the heap used up, the low-precision routines refuse, and the others compute. Given an
 * argument, the library has read its settings and started its threads before that. */
#include <stdarg.h>
#include <string.h>
#include <sys/resource.h>

#include "batchgemm_cblas.h"
#include "check.h"

enum { N = 512, SIDE = 200, BF16_ONE = 0x3F80 };
static float ones[N * N], c[N * N];
static uint16_t halves[N * N];
static uint8_t bytes[N * N];
static int32_t sums[N * N];
static int refusals;

void cblas_xerbla(int position, const char *routine, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    CHECK(position == 0 && strstr(routine, "cblas_gemm_"));
    CHECK(strstr(va_arg(arguments, const char *), "memory"));
    va_end(arguments);
    refusals++;
}

/* Returns the last of a list of all that malloc has. */
static void **use_up_the_heap(void) {
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_AS, &limit) == 0);
    limit.rlim_cur = 1 << 30;
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
    void **last = NULL;
    for (size_t size = 1 << 24; size >= sizeof last; size = size > 2048 ? size / 2 : size - 8)
        for (void **block; (block = malloc(size)); last = block) *block = last;
    return last;
}

static void low_precision(void) {
    int32_t offset = 0;
    cblas_gemm_bf16bf16f32(CblasRowMajor, CblasNoTrans, CblasNoTrans, N, N, N, 1, halves, N, halves,
        N, 0, c, N);
    /* Straight to C, and through tiles. */
    for (int beta = 0; beta < 2; beta++)
        cblas_gemm_s8u8s32(CblasRowMajor, CblasNoTrans, CblasNoTrans, CblasFixOffset, N, N, N, 1,
            bytes, N, 0, bytes, N, 0, beta, sums, N, &offset);
}

int main(int argc, char **argv) {
    (void)argv;
    for (int i = 0; i < N * N; i++) ones[i] = bytes[i] = 1, halves[i] = BF16_ONE;
    if (argc > 1)
        cblas_sgemm_batch_strided(CblasRowMajor, CblasNoTrans, CblasNoTrans, 8, 8, 8, 1, ones, 8,
            64, ones, 8, 64, 0, c, 8, 64, N * N / 64);
    memset(c, 0, sizeof c);
    void **last = use_up_the_heap();

    low_precision();
    CHECK(refusals == 3);
    for (int i = 0; i < N * N; i++) CHECK(c[i] == 0 && sums[i] == 0);

    const CBLAS_TRANSPOSE plain = CblasNoTrans, transposed = CblasTrans;
    const int side = SIDE, one = 1;
    const float scalar = 1, *a = ones, *b = ones + 1;
    float *out = c;
    cblas_sgemm(CblasRowMajor, plain, transposed, side, side, side, 1, a, side, b, side, 1, c, side);
    cblas_sgemm_batch_strided(CblasRowMajor, plain, transposed, side, side, side, 1, a, side, 0, b,
        side, 0, 1, c, side, 0, 1);
    cblas_sgemm_batch(CblasRowMajor, &plain, &transposed, &side, &side, &side, &scalar, &a, &side,
        &b, &side, &scalar, &out, &side, 1, &one);
    for (int i = 0; i < N * N; i++) CHECK(c[i] == (i < SIDE * SIDE ? 3 * SIDE : 0));

    for (void **block; (block = last); free(block)) last = *block;
    low_precision();
    CHECK(refusals == 3);
    for (int i = 0; i < N * N; i++) CHECK(c[i] == N && sums[i] == 2 * N);
    return 0;
}
