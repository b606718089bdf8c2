/* Compiled as C and as C++: alone, and after each other header that declares CBLAS. */
#include "batchgemm_cblas.h"

void call_each_kind(const float **factors, float **outputs, int *sizes, float *scalars) {
    CBLAS_TRANSPOSE op = CblasNoTrans;
    ORDER_TYPE order = CblasRowMajor;
    const float *x = factors[0];
    cblas_sgemm(order, op, op, 1, 1, 1, 1, x, 1, x, 1, 0, outputs[0], 1);
    cblas_sgemm_batch_strided(order, op, op, 1, 1, 1, 1, x, 1, 0, x, 1, 0, 0, outputs[0], 1, 1, 1);
    cblas_sgemm_batch(order, &op, &op, sizes, sizes, sizes, scalars, factors, sizes, factors, sizes,
                      scalars, outputs, sizes, 1, sizes);
}
