/* Fortran's names: every letter in either case, with and without the strings' lengths, and each bad
 * argument. With -DNO_HANDLER the reports go to standard error, where the script reads them. */
#include <complex.h>
#include <ctype.h>
#include <setjmp.h>
#include <string.h>

/* The header must leave these names for the program to declare. */
#include "batchgemm_cblas.h"
#include "check.h"

#define PARAMETERS(T)                                                                          \
    const char *, const char *, const int *, const int *, const int *, const T *, const T *,   \
        const int *, const T *, const int *, const T *, T *, const int *
#define DECLARE(routine, T)       \
    void routine(PARAMETERS(T));  \
    void routine##with_lengths(PARAMETERS(T), size_t, size_t) __asm__(#routine)

DECLARE(sgemm_, float);
DECLARE(dgemm_, double);
DECLARE(cgemm_, float complex);
DECLARE(zgemm_, double complex);

static const int m = 2, n = 3, k = 4, lda = 5, ldb = 6, ldc = 7;
enum { LEN = 32 };

/* Small integers, so that every sum is exact. A real type drops the imaginary part. */
static double complex sample(int seed) { return seed * 7 % 11 - 5 + (seed * 5 % 13 - 6) * I; }

#define STORED(x, letter, row, col, ld) \
    (strchr("NR", toupper(letter)) ? x[(row) + (col) * ld] : x[(col) + (row) * ld])

static double complex conjugated_if_asked(char letter, double complex x) {
    return strchr("CR", toupper(letter)) ? conj(x) : x;
}

#define DEFINE_PRODUCT_TEST(routine, T)                                                         \
    static void test_##routine(const char *transa, const char *transb) {                        \
        const T alpha = sample(1), beta = sample(2);                                            \
        T a[LEN], b[LEN], c[LEN], again[LEN], expected[LEN];                                    \
        for (int i = 0; i < LEN; i++) {                                                         \
            a[i] = sample(i), b[i] = sample(3 * i + 1);                                         \
            c[i] = again[i] = expected[i] = sample(2 * i + 5);                                  \
        }                                                                                       \
        for (int row = 0; row < m; row++)                                                       \
            for (int col = 0; col < n; col++) {                                                 \
                double complex sum = 0;                                                         \
                for (int i = 0; i < k; i++)                                                     \
                    sum += conjugated_if_asked(*transa, STORED(a, *transa, row, i, lda)) *      \
                           conjugated_if_asked(*transb, STORED(b, *transb, i, col, ldb));       \
                expected[row + col * ldc] = alpha * sum + beta * c[row + col * ldc];            \
            }                                                                                   \
        routine(transa, transb, &m, &n, &k, &alpha, a, &lda, b, &ldb, &beta, c, &ldc);          \
        routine##with_lengths(transa, transb, &m, &n, &k, &alpha, a, &lda, b, &ldb, &beta,      \
                              again, &ldc, strlen(transa), strlen(transb));                     \
        for (int i = 0; i < LEN; i++) CHECK(c[i] == expected[i] && again[i] == expected[i]);    \
    }

DEFINE_PRODUCT_TEST(sgemm_, float)
DEFINE_PRODUCT_TEST(dgemm_, double)
DEFINE_PRODUCT_TEST(cgemm_, float complex)
DEFINE_PRODUCT_TEST(zgemm_, double complex)

#ifdef NO_HANDLER
#define CHECK_REPORT(position)
#else
static int reports, reported_position;
static jmp_buf *escape;

void xerbla_(const char *routine, const int *position, size_t length) {
    CHECK(length == 6 && strcmp(routine, "DGEMM ") == 0);
    reported_position = *position;
    reports++;
    if (escape) longjmp(*escape, 1);
}

#define CHECK_REPORT(position) CHECK(reports-- == 1 && reported_position == (position))
#endif

static double output[LEN];

/* Good arguments, but for the one at `position`, which is `bad`. */
static void multiply_with(int position, const void *bad) {
    static const double x[LEN] = {1, 2, 3, 4};
    const void *given[] = {NULL, "N", "N", &m, &n, &k, x, x, &lda, x, &ldb, x, output, &ldc};
    given[position] = bad;
    dgemm_(given[1], given[2], given[3], given[4], given[5], given[6], given[7], given[8], given[9],
           given[10], given[11], (double *)given[12], given[13]);
}

static void refused(int position, const void *bad) {
    multiply_with(position, bad);
    CHECK_REPORT(position);
    for (int i = 0; i < LEN; i++) CHECK(output[i] == 0);
}

int main(void) {
    const char *words[] = {"N", "n", "T", "t", "C", "c", "R", "r", "No transpose", "transpose"};
    const int count = sizeof words / sizeof *words;
    for (int i = 0; i < count * count; i++) {
        const char *transa = words[i / count], *transb = words[i % count];
        test_sgemm_(transa, transb);
        test_dgemm_(transa, transb);
        test_cgemm_(transa, transb);
        test_zgemm_(transa, transb);
    }

    refused(1, "X");
    refused(2, "");
    for (int position = 3; position <= 5; position++) refused(position, &(int){-1});
    refused(8, &(int){m - 1});
    refused(10, &(int){k - 1});
    refused(13, &(int){m - 1});
    for (int position = 1; position <= 13; position++) refused(position, NULL);

#ifndef NO_HANDLER
    /* R's handler does not return. */
    static jmp_buf caller;
    escape = &caller;
    if (setjmp(caller) == 0) {
        multiply_with(1, "X");
        CHECK(!"the handler returned");
    }
    CHECK_REPORT(1);
#endif

    /* Without the fault, the same call computes. */
    multiply_with(0, NULL);
    CHECK(output[0] == 1 && output[1] == 2);
    return 0;
}
