/* A bad argument reaches the program's handler with its position, and nothing is written.
 * With -DNO_HANDLER the reports go to standard error, where the script reads them. */
#include <limits.h>
#include <stdarg.h>
#include <string.h>

#include "batchgemm_cblas.h"
#include "check.h"

#ifdef NO_HANDLER
#define CHECK_REPORT(position, text)
#else
static int reports, reported_position;
static char report[200];

void cblas_xerbla(int position, const char *routine, const char *format, ...) {
    va_list values;
    va_start(values, format);
    int used = snprintf(report, sizeof report, "%s: ", routine);
    vsnprintf(report + used, sizeof report - used, format, values);
    va_end(values);
    reported_position = position;
    reports++;
}

#define CHECK_REPORT(position, text)                                \
    CHECK(reports-- == 1 && reported_position == (position));       \
    CHECK(strcmp(report, text "\n") == 0)
#endif

static const float x[16] = {1, 2, 3, 4, 5, 6, 7, 8};
static float c[16];
static int32_t sums[16];

#define REFUSED(call, position, text)                                   \
    do {                                                                \
        call;                                                           \
        CHECK_REPORT(position, text);                                   \
        for (int i = 0; i < 16; i++) CHECK(c[i] == 0 && sums[i] == 0);  \
    } while (0)

#define NO CblasNoTrans

static void single(int m, int lda, const float *b) {
    cblas_sgemm(CblasRowMajor, NO, NO, m, 2, 2, 1, x, lda, b, 2, 0, c, 2);
}

static void strided(int ldc, int stridec, int items) {
    cblas_sgemm_batch_strided(CblasRowMajor, NO, NO, 2, 2, 2, 1, x, 2, 0, x, 2, 0, 0, c, ldc,
                              stridec, items);
}

/* The first group is good, and must not be computed either. */
static void grouped(int count, int size, CBLAS_TRANSPOSE op, int ldb, float *last) {
    const CBLAS_TRANSPOSE transa[] = {NO, NO}, transb[] = {NO, op};
    const int two[] = {2, 2}, ldbs[] = {2, ldb}, sizes[] = {1, size};
    const float alpha[] = {1, 1}, beta[] = {0, 0}, *factors[] = {x, x};
    float *outputs[] = {c, last};
    cblas_sgemm_batch(CblasColMajor, transa, transb, two, two, two, alpha, factors, two, factors,
                      ldbs, beta, outputs, two, count, sizes);
}

static void without_arrays(int count) {
    cblas_sgemm_batch(CblasRowMajor, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
                      NULL, NULL, NULL, count, NULL);
}

static void one_group(int size, int m, float alpha, const float **factors, float **outputs) {
    const CBLAS_TRANSPOSE op = NO;
    const int one = 1;
    const float beta = 2;
    cblas_sgemm_batch(CblasRowMajor, &op, &op, &m, &one, &one, &alpha, factors, &one, factors, &one,
                      &beta, outputs, &one, 1, &size);
}

static const int8_t bytes[] = {1, 2, 3, 4};
static const int32_t co[] = {100, 200};
static const uint16_t ones[] = {0x3f80, 0x3f80, 0x3f80, 0x3f80};

/* Good arguments, but for the one at `position`: a number is then `value`, and a pointer null. */
#define NUMBER(place, good) (position == (place) ? value : (good))
#define POINTER(place, good) (position == (place) ? NULL : (good))

static void int8(int position, int value) {
    cblas_gemm_s8u8s32(NUMBER(1, CblasRowMajor), NUMBER(2, NO), NUMBER(3, NO),
                       NUMBER(4, CblasRowOffset), NUMBER(5, 2), NUMBER(6, 2), NUMBER(7, 2), 1,
                       POINTER(9, bytes), NUMBER(10, 2), 0, POINTER(12, bytes), NUMBER(13, 2), 0, 0,
                       POINTER(16, sums), NUMBER(17, 2), POINTER(18, co));
}

static void bf16(int position, int value) {
    cblas_gemm_bf16bf16f32(NUMBER(1, CblasColMajor), NUMBER(2, NO), NUMBER(3, NO), NUMBER(4, 2),
                           NUMBER(5, 2), NUMBER(6, 2), 1, POINTER(8, ones), NUMBER(9, 2),
                           POINTER(10, ones), NUMBER(11, 2), 0, POINTER(13, c), NUMBER(14, 2));
}

int main(void) {
    REFUSED(single(-1, 2, x), 4, "cblas_sgemm: m is -1, but must be at least 0");
    REFUSED(single(2, 1, x), 9, "cblas_sgemm: lda is 1, but must be at least 2");
    REFUSED(single(2, 2, NULL), 10, "cblas_sgemm: b is null");
    REFUSED(cblas_cgemm(CblasRowMajor, NO, NO, 1, 1, 1, NULL, x, 1, x, 1, x, c, 1), 7,
            "cblas_cgemm: alpha is null");

#define STRIDED "cblas_sgemm_batch_strided: "
    REFUSED(strided(1, 4, 2), 16, STRIDED "ldc is 1, but must be at least 2");
    REFUSED(strided(2, 0, 2), 17, STRIDED "stridec is 0, so the outputs overlap");
    REFUSED(strided(2, 3, 2), 17, STRIDED "stridec is 3, so the outputs overlap");
    REFUSED(strided(5, 2, 3), 17, STRIDED "stridec is 2, so the outputs overlap");
    REFUSED(strided(2, 4, -1), 18, STRIDED "batch_size is -1, but must be at least 0");

#define GROUPED "cblas_sgemm_batch: "
    REFUSED(grouped(2, 1, 7, 2, c + 4), 3, GROUPED "transb of group 1 is 7, which means nothing");
    REFUSED(grouped(2, 1, NO, 1, c + 4), 11, GROUPED "ldb of group 1 is 1, but must be at least 2");
    REFUSED(grouped(2, 1, NO, 2, NULL), 13, GROUPED "c of group 1 is null");
    REFUSED(grouped(-1, 1, NO, 2, c + 4), 15, GROUPED "group_count is -1, but must be at least 0");
    REFUSED(grouped(2, -3, NO, 2, c + 4), 16,
            GROUPED "group_size of group 1 is -3, but must be at least 0");
    REFUSED(without_arrays(INT_MAX), 16, GROUPED "group_size is null");

#define INT8(position, value, text) \
    REFUSED(int8(position, value), position, "cblas_gemm_s8u8s32: " text)
    INT8(1, 0, "layout is 0, which means nothing");
    INT8(2, 0, "transa is 0, which means nothing");
    INT8(3, 0, "transb is 0, which means nothing");
    INT8(4, 170, "offsetc is 170, which means nothing");
    INT8(5, -1, "m is -1, but must be at least 0");
    INT8(6, -1, "n is -1, but must be at least 0");
    INT8(7, -1, "k is -1, but must be at least 0");
    INT8(9, 0, "a is null");
    INT8(10, 1, "lda is 1, but must be at least 2");
    INT8(12, 0, "b is null");
    INT8(13, 1, "ldb is 1, but must be at least 2");
    INT8(16, 0, "c is null");
    INT8(17, 1, "ldc is 1, but must be at least 2");
    INT8(18, 0, "co is null");

#define BF16(position, value, text) \
    REFUSED(bf16(position, value), position, "cblas_gemm_bf16bf16f32: " text)
    BF16(1, 0, "layout is 0, which means nothing");
    BF16(3, 0, "transb is 0, which means nothing");
    BF16(6, -1, "k is -1, but must be at least 0");
    BF16(8, 0, "a is null");
    BF16(11, 1, "ldb is 1, but must be at least 2");
    BF16(13, 0, "c is null");
    BF16(14, 1, "ldc is 1, but must be at least 2");

    /* The null pointers that the header allows. */
    cblas_gemm_s8u8s32(CblasRowMajor, NO, NO, CblasFixOffset, 0, 1, 1, 1, NULL, 1, 0, NULL, 1, 0, 1,
                       NULL, 1, NULL);
    cblas_gemm_bf16bf16f32(CblasRowMajor, NO, NO, 1, 0, 1, 1, NULL, 1, NULL, 1, 1, NULL, 1);
    const float *no_factor[] = {NULL};
    float scaled = 3, *output[] = {&scaled}, *no_output[] = {NULL};
    without_arrays(0);
    one_group(0, 1, 1, NULL, NULL);
    one_group(1, 0, 1, NULL, NULL);
    one_group(1, 0, 1, no_factor, no_output);
    one_group(1, 1, 0, no_factor, output);
    CHECK(scaled == 6);
    REFUSED(one_group(1, 1, 0, NULL, output), 8, GROUPED "a of group 0 is null");

    /* OpenBLAS takes zero as the leading dimension of lines without elements. */
    cblas_sgemm(CblasRowMajor, NO, NO, 1, 1, 0, 1, x, 0, x, 1, 2, &scaled, 1);
    cblas_sgemm(CblasColMajor, NO, NO, 1, 1, 0, 1, x, 1, x, 0, 2, &scaled, 1);
    cblas_sgemm_batch_strided(CblasRowMajor, NO, CblasTrans, 1, 1, 0, 1, x, 0, 0, x, 0, 0, 2,
                              &scaled, 1, 1, 1);
    cblas_sgemm(CblasRowMajor, NO, NO, 1, 0, 1, 1, x, 1, x, 0, 2, &scaled, 0);
    CHECK(scaled == 48);
    REFUSED(cblas_sgemm(CblasRowMajor, NO, NO, 1, 1, 0, 1, x, -1, x, 1, 0, c, 1), 9,
            "cblas_sgemm: lda is -1, but must be at least 0");

    /* Without the fault, the same calls compute. */
    grouped(2, 1, NO, 2, c + 4);
    CHECK(c[0] == 7 && c[7] == 22);
    strided(6, 2, 3);
    CHECK(c[4] == 7 && c[11] == 22);
    int8(0, 0);
    CHECK(sums[0] == 107 && sums[3] == 222);
    bf16(0, 0);
    CHECK(c[0] == 2 && c[3] == 2);
    return 0;
}
