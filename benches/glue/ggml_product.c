/* A graph of one f32 ggml_mul_mat on the caller's buffers. It is in C because ggml's interface is
 * the fields of its structures, which move from version to version. */

#include <stdlib.h>

#include "ggml-cpu.h"
#include "ggml.h"

struct product {
    struct ggml_context *context;
    struct ggml_tensor *a, *b, *c;
    struct ggml_cgraph *graph;
    struct ggml_cplan plan;
};

void product_destroy(struct product *product) {
    ggml_threadpool_free(product->plan.threadpool);
    free(product->plan.work_data);
    ggml_free(product->context);
    free(product);
}

/* Dense items: A is m x k, and B, of which there are `items` or one, is n x k. */
struct product *product_create(int m, int n, int k, int items, int b_items, int threads) {
    struct product *product = malloc(sizeof *product);
    if (!product) return NULL;
    size_t bytes = 3 * ggml_tensor_overhead() + ggml_graph_overhead();
    struct ggml_context *context =
        ggml_init((struct ggml_init_params){.mem_size = bytes, .no_alloc = true});
    product->context = context;
    product->a = ggml_new_tensor_3d(context, GGML_TYPE_F32, k, m, items);
    product->b = ggml_new_tensor_3d(context, GGML_TYPE_F32, k, n, b_items);
    product->c = ggml_mul_mat(context, product->b, product->a);
    product->graph = ggml_new_graph(context);
    ggml_build_forward_expand(product->graph, product->c);

    /* Without a pool of its own, each call would make one. */
    struct ggml_threadpool_params pool = ggml_threadpool_params_default(threads);
    product->plan = ggml_graph_plan(product->graph, threads, ggml_threadpool_new(&pool));
    product->plan.work_data = malloc(product->plan.work_size);
    if (product->plan.work_size && !product->plan.work_data) {
        product_destroy(product);
        return NULL;
    }
    return product;
}

/* Returns 0 on success. */
int product_run(struct product *product, float *a, float *b, float *c) {
    product->a->data = a;
    product->b->data = b;
    product->c->data = c;
    return ggml_graph_compute(product->graph, &product->plan);
}
