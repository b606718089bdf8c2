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

void call_low_precision(const unsigned short *x, float *y, int *sums, const int *offsets) {
    CBLAS_TRANSPOSE op = CblasNoTrans;
    ORDER_TYPE order = CblasRowMajor;
    CBLAS_OFFSET kind = CblasFixOffset;
    cblas_gemm_bf16bf16f32(order, op, op, 1, 1, 1, 1, x, 1, x, 1, 0, y, 1);
    cblas_gemm_s8u8s32(order, op, op, kind, 1, 1, 1, 1, x, 1, -1, x, 1, -1, 0, sums, 1, offsets);
}
