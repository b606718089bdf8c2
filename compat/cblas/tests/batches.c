/* The batch calls against a plain loop, for the element type that the build chooses:
 * -DPREFIX=z -DREAL=double -DIS_COMPLEX=1. Inputs are small integers, so results are exact. */
#include <complex.h>
#include <math.h>

#include "batchgemm_cblas.h"
#include "check.h"

#if IS_COMPLEX
typedef REAL complex element;
#define SCALAR(value) (&(value))
#else
typedef REAL element;
#define SCALAR(value) (value)
#endif
#define JOIN(prefix, name) cblas_##prefix##name
#define NAME(prefix, name) JOIN(prefix, name)
#define CBLAS(name) NAME(PREFIX, name)

enum { LD = 80, SIZE = LD * LD, ITEMS = 6 };
static element a[ITEMS * SIZE], b[ITEMS * SIZE], c[ITEMS * SIZE], expected[ITEMS * SIZE];

static element small_integer(void) { return (element)(rand() % 7 - 3 + (rand() % 7 - 3) * I); }

static void fill(void) {
    for (int i = 0; i < ITEMS * SIZE; i++) {
        a[i] = small_integer();
        b[i] = small_integer();
        c[i] = expected[i] = small_integer();
    }
}

/* The whole buffer, so that a write into a gap shows too. */
static void check_output(void) {
    for (int i = 0; i < ITEMS * SIZE; i++) CHECK(c[i] == expected[i]);
}

static int place(CBLAS_LAYOUT layout, int row, int col) {
    return layout == CblasRowMajor ? row * LD + col : col * LD + row;
}

static element entry(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE op, const element *x, int row, int col) {
    int transposed = op == CblasTrans || op == CblasConjTrans;
    element value = x[transposed ? place(layout, col, row) : place(layout, row, col)];
    return op == CblasConjTrans || op == CblasConjNoTrans ? (element)conj(value) : value;
}

static void expect(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE transa, CBLAS_TRANSPOSE transb, int m,
                   int n, int k, element alpha, const element *x, const element *y, element beta,
                   int offset) {
    for (int i = 0; i < m; i++) {
        for (int j = 0; j < n; j++) {
            int at = offset + place(layout, i, j);
            element sum = 0;
            for (int p = 0; p < k; p++)
                sum += entry(layout, transa, x, i, p) * entry(layout, transb, y, p, j);
            expected[at] = alpha * sum + beta * expected[at];
            if (beta == 0) c[at] = NAN;
        }
    }
}

/* The second group has no items, and the third no rows. The fourth has no depth, and no factors. */
static void grouped(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE first, CBLAS_TRANSPOSE second) {
    enum { GROUPS = 5 };
    const CBLAS_TRANSPOSE transa[GROUPS] = {first, first, first, first, second};
    const CBLAS_TRANSPOSE transb[GROUPS] = {second, first, first, first, first};
    const int m[GROUPS] = {3, 9, 0, 4, 41}, n[GROUPS] = {5, 9, 2, 3, 70};
    const int k[GROUPS] = {7, 9, 2, 0, 33}, sizes[GROUPS] = {2, 0, 1, 1, 2};
    const int ld[GROUPS] = {LD, LD, LD, LD, LD};
    const element alpha[GROUPS] = {1, 5, 5, 5, (element)(2 - I)};
    const element beta[GROUPS] = {0, 5, 5, 3, (element)(-1 + 2 * I)};
    const element *as[ITEMS], *bs[ITEMS];
    element *cs[ITEMS];
    fill();
    for (int g = 0, item = 0; g < GROUPS; g++) {
        for (int end = item + sizes[g]; item < end; item++) {
            int offset = (ITEMS - 1 - item) * SIZE;
            as[item] = k[g] ? a + item * SIZE : NULL;
            bs[item] = k[g] ? b + item % 2 * SIZE : NULL;
            cs[item] = c + offset;
            expect(layout, transa[g], transb[g], m[g], n[g], k[g], alpha[g], as[item], bs[item],
                   beta[g], offset);
        }
    }
    CBLAS(gemm_batch)(layout, transa, transb, m, n, k, alpha, (void *)as, ld, (void *)bs, ld, beta,
                      (void *)cs, ld, GROUPS, sizes);
    check_output();
}

static void strided(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE transa, CBLAS_TRANSPOSE transb,
                    int stridea, int strideb, int stridec, element beta) {
    const int m = 11, n = 13, k = 6, start = stridec < 0 ? (ITEMS - 1) * SIZE : 0;
    const element alpha = (element)(2 + 3 * I);
    fill();
    for (int i = 0; i < ITEMS; i++)
        expect(layout, transa, transb, m, n, k, alpha, a + i * stridea, b + i * strideb, beta,
               start + i * stridec);
    CBLAS(gemm_batch_strided)(layout, transa, transb, m, n, k, SCALAR(alpha), a, LD, stridea, b, LD,
                              strideb, SCALAR(beta), c + start, LD, stridec, ITEMS);
    check_output();
}

int main(void) {
    for (CBLAS_LAYOUT layout = CblasRowMajor; layout <= CblasColMajor; layout++) {
        for (CBLAS_TRANSPOSE transa = CblasNoTrans; transa <= CblasConjNoTrans; transa++) {
            for (CBLAS_TRANSPOSE transb = CblasNoTrans; transb <= CblasConjNoTrans; transb++) {
                grouped(layout, transa, transb);
                strided(layout, transa, transb, SIZE, SIZE - 1, SIZE, 0);
                strided(layout, transa, transb, SIZE, 0, -SIZE, (element)(1 - I));
                strided(layout, transa, transb, 0, 13, 13, 2);
            }
        }
    }
    return 0;
}
