/* A program that has another sgemm_ as well. With -DOWN_SGEMM that is its own, written on
 * cblas_sgemm. It also calls dgemm_, which it leaves to whichever library has one. */
#include "batchgemm_cblas.h"
#include "check.h"

#define PARAMETERS(T)                                                                             \
    const char *transa, const char *transb, const int *m, const int *n, const int *k,             \
        const T *alpha, const T *a, const int *lda, const T *b, const int *ldb, const T *beta,    \
        T *c, const int *ldc

void sgemm_(PARAMETERS(float));
void dgemm_(PARAMETERS(double));

#ifdef OWN_SGEMM
static int own_calls;

void sgemm_(PARAMETERS(float)) {
    CHECK(own_calls++ == 0 && *transa == 'N' && *transb == 'N');
    cblas_sgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, *m, *n, *k, *alpha, a, *lda, b, *ldb,
                *beta, c, *ldc);
}
#endif

int main(void) {
    const int one = 1;
    const float x = 2;
    const double y = 3;
    float c = 1;
    double d = 1;
    sgemm_("N", "N", &one, &one, &one, &x, &x, &one, &x, &one, &x, &c, &one);
    dgemm_("N", "N", &one, &one, &one, &y, &y, &one, &y, &one, &y, &d, &one);
    CHECK(c == 10 && d == 30);
    cblas_sgemm_batch_strided(CblasColMajor, CblasNoTrans, CblasNoTrans, 1, 1, 1, 1, &x, 1, 0, &x,
                              1, 0, 1, &c, 1, 1, 1);
    CHECK(c == 14);
#ifdef OWN_SGEMM
    CHECK(own_calls == 1);
#endif
    return 0;
}
