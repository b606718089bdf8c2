/* cblas_gemm_s8u8s32 and cblas_gemm_bf16bf16f32 against plain loops. Every result is exact. */
#include <math.h>
#include <string.h>

#include "batchgemm_cblas.h"
#include "check.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define NO CblasNoTrans

/* Where a matrix's elements lie. A gap follows each stored row or column. */
typedef struct {
    int ld, row_stride, col_stride, len;
} Storage;

typedef struct {
    CBLAS_LAYOUT layout;
    CBLAS_TRANSPOSE transa, transb;
    int m, n, k;
    float alpha, beta;
    Storage a, b, c;
} Call;

static Storage storage(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE op, int rows, int cols) {
    if ((layout == CblasRowMajor) == (op == NO))
        return (Storage){cols + 3, cols + 3, 1, rows * (cols + 3)};
    return (Storage){rows + 3, 1, rows + 3, cols * (rows + 3)};
}

static int at(Storage x, int row, int col) { return row * x.row_stride + col * x.col_stride; }

static void *random_bytes(size_t len) {
    uint8_t *bytes = malloc(len + 1);
    CHECK(bytes);
    for (size_t i = 0; i < len; i++) bytes[i] = rand() >> 8;
    return bytes;
}

static int32_t *random_integers(int len) {
    int32_t *integers = random_bytes(len * sizeof *integers);
    for (int i = 0; i < len; i++) integers[i] /= 64;
    return integers;
}

static int widen(uint8_t byte, int is_signed) { return is_signed ? (int8_t)byte : byte; }

static void check_int8(Call x, CBLAS_OFFSET kind, int ao, int bo) {
    int co_len = kind == CblasRowOffset ? x.n : kind == CblasColOffset ? x.m : 1;
    int a_is_signed = x.layout == CblasColMajor, reads = x.alpha != 0 && x.k > 0;
    uint8_t *a = random_bytes(x.a.len), *b = random_bytes(x.b.len);
    int32_t *c = random_integers(x.c.len), *co = random_integers(co_len);
    int32_t *expected = memcpy(random_integers(x.c.len), c, x.c.len * sizeof *c);
    for (int i = 0; i < x.m; i++) {
        for (int j = 0; j < x.n; j++) {
            int64_t sum = 0;
            for (int p = 0; p < x.k; p++)
                sum += (widen(a[at(x.a, i, p)], a_is_signed) + ao) *
                       (widen(b[at(x.b, p, j)], !a_is_signed) + bo);
            double value = (double)x.alpha * sum + (double)x.beta * c[at(x.c, i, j)] +
                           co[kind == CblasRowOffset ? j : kind == CblasColOffset ? i : 0];
            expected[at(x.c, i, j)] = fmin(fmax(round(value), INT32_MIN), INT32_MAX);
        }
    }
    cblas_gemm_s8u8s32(x.layout, x.transa, x.transb, kind, x.m, x.n, x.k, x.alpha, reads ? a : NULL,
                       x.a.ld, ao, reads ? b : NULL, x.b.ld, bo, x.beta, c, x.c.ld, co);
    /* The whole buffer, so that a write into a gap shows too. */
    CHECK(memcmp(c, expected, x.c.len * sizeof *c) == 0);
    free(a), free(b), free(c), free(co), free(expected);
}

static float from_bf16(uint16_t half) {
    union { uint32_t bits; float value; } single = {(uint32_t)half << 16};
    return single.value;
}

/* From one to two, of either sign. Sums of their products need more bits than bfloat16 has. */
static uint16_t *random_bf16(int len) {
    uint16_t *halves = random_bytes(len * sizeof *halves);
    for (int i = 0; i < len; i++) halves[i] = (halves[i] & 0x807f) | 0x3f80;
    return halves;
}

static void check_bf16(Call x) {
    int reads = x.alpha != 0 && x.k > 0;
    uint16_t *a = random_bf16(x.a.len), *b = random_bf16(x.b.len);
    float *c = random_bytes(x.c.len * sizeof *c), *expected = random_bytes(x.c.len * sizeof *c);
    for (int i = 0; i < x.c.len; i++) c[i] = expected[i] = rand() % 9 - 4;
    for (int i = 0; i < x.m; i++) {
        for (int j = 0; j < x.n; j++) {
            double sum = 0;
            for (int p = 0; p < x.k; p++)
                sum += from_bf16(a[at(x.a, i, p)]) * from_bf16(b[at(x.b, p, j)]);
            expected[at(x.c, i, j)] = x.alpha * sum + x.beta * c[at(x.c, i, j)];
            if (x.beta == 0) c[at(x.c, i, j)] = NAN;
        }
    }
    cblas_gemm_bf16bf16f32(x.layout, x.transa, x.transb, x.m, x.n, x.k, x.alpha, reads ? a : NULL,
                           x.a.ld, reads ? b : NULL, x.b.ld, x.beta, c, x.c.ld);
    for (int i = 0; i < x.c.len; i++) CHECK(c[i] == expected[i]);
    free(a), free(b), free(c), free(expected);
}

static void check_every_kind(int m, int n, int k, float alpha, float beta) {
    static const int offsets[][2] = {{0, 0}, {3, 0}, {0, -5}, {127, -128}, {-128, 127}};
    static int turn;
    for (CBLAS_LAYOUT layout = CblasRowMajor; layout <= CblasColMajor; layout++) {
        for (CBLAS_TRANSPOSE transa = NO; transa <= CblasTrans; transa++) {
            for (CBLAS_TRANSPOSE transb = NO; transb <= CblasTrans; transb++) {
                Call call = {layout, transa, transb, m, n, k, alpha, beta,
                             storage(layout, transa, m, k), storage(layout, transb, k, n),
                             storage(layout, NO, m, n)};
                for (CBLAS_OFFSET kind = CblasRowOffset; kind <= CblasFixOffset; kind++) {
                    const int *pair = offsets[turn++ % COUNT(offsets)];
                    check_int8(call, kind, pair[0], pair[1]);
                }
                /* Deeper sums would be rounded. */
                if (k < 128) check_bf16(call);
            }
        }
    }
}

/* alpha * k * (a + ao) * (b + bo) + beta * c + co, as a product of a row and a column. */
static int32_t dot(float alpha, int k, int a, int ao, int b, int bo, float beta, int32_t c,
                   int32_t co) {
    void *row = memset(random_bytes(k), a, k), *col = memset(random_bytes(k), b, k);
    cblas_gemm_s8u8s32(CblasRowMajor, NO, NO, CblasFixOffset, 1, 1, k, alpha, row, k, ao, col, 1,
                       bo, beta, &c, 1, &co);
    free(row), free(col);
    return c;
}

int main(void) {
    /* Halves go away from zero, after all three terms are added. */
    CHECK(dot(0.5f, 1, 1, 0, 5, 0, 0, 0, 0) == 3);
    CHECK(dot(0.5f, 1, 1, 0, -5, 0, 0, 0, 0) == -3);
    CHECK(dot(0.5f, 1, 1, 0, 1, 0, 0, 0, -10) == -10);
    CHECK(dot(0.4f, 1, 1, 0, 1, 0, 0.4f, 1, 0) == 1);
    /* No sum has only 16 bits, and no term only those of a float. */
    CHECK(dot(1, 2, 255, 0, 127, 0, 0, 0, 0) == 64770);
    CHECK(dot(3, 2001, 127, 0, 127, 0, 3, (1 << 24) + 1, 0) == 147154038);
    /* The last sums that fit and the first that do not; then one that alpha brings back. */
    CHECK(dot(1, 65793, 255, 0, -128, 0, 0, 0, 0) == -2147483520);
    CHECK(dot(1, 65794, 255, 0, -128, 0, 0, 0, 0) == INT32_MIN);
    CHECK(dot(1, 21959, 255, 127, -128, -128, 0, 0, 0) == -2147414528);
    CHECK(dot(1, 21960, 255, 127, -128, -128, 0, 0, 0) == INT32_MIN);
    CHECK(dot(0.5f, 140000, 127, 0, 127, 0, 0, 0, 0) == 1129030000);
    /* Each term can saturate the result. */
    CHECK(dot(1e9f, 1, 100, 0, 100, 0, 0, 0, 0) == INT32_MAX);
    CHECK(dot(1, 1, 1, 0, 5, 0, 1, INT32_MAX, 0) == INT32_MAX);
    CHECK(dot(1, 1, 1, 0, 5, 0, 0, 0, INT32_MAX) == INT32_MAX);
    CHECK(dot(1, 1, 1, 0, -5, 0, 0, 0, INT32_MIN) == INT32_MIN);

    /* Among them, more than one tile of scratch memory each way, and more than one run of k. */
    const int sizes[][3] = {{1, 1, 1}, {2, 3, 5}, {1, 70, 33}, {70, 1, 64}, {37, 50, 127},
                            {4, 5, 0}, {0, 3, 2}, {3, 0, 2},   {515, 520, 2}, {2, 3, 23000}};
    const float scalars[][2] = {{1, 0}, {1, 1}, {0.5f, 0}, {-2, 0.25f}, {0, 0}, {0, -1.5f}};
    for (int i = 0; i < COUNT(sizes); i++)
        for (int j = 0; j < COUNT(scalars); j++)
            check_every_kind(sizes[i][0], sizes[i][1], sizes[i][2], scalars[j][0], scalars[j][1]);
    return 0;
}
