//! rten-gemm's 8-bit product, on rayon's threads. Every build of it has the AVX-512 kernels.

use rten_gemm::{GemmExecutor, GemmInputA, GemmInputB, GemmOptions};
use rten_tensor::prelude::*;
use rten_tensor::{NdTensor, NdTensorView};

use crate::Shape;
use crate::narrow::Route;

type Executor = GemmExecutor<u8, i8, i32>;

pub(crate) struct Rten {
    pub description: String,
}

impl Rten {
    pub fn new() -> Self {
        Self { description: format!("rten-gemm ({})", Executor::new().kernel_name()) }
    }

    pub fn int8(&self, shape: &Shape, b: &[i8]) -> Vec<Route<u8, i32>> {
        let Shape { m, n, k, .. } = *shape;
        let multiply = move |executor: &Executor, a: &[u8], b: GemmInputB<i8>, c: &mut [i32]| {
            let a = GemmInputA::Unpacked(NdTensorView::from_data([m, k], a));
            executor.gemm(c, a, b, GemmOptions::default()).expect("rten-gemm's product failed");
        };
        let (b, executor) = (NdTensorView::from_data([k, n], b), Executor::new());
        let packed = executor.prepack_b(b);
        let mut routes = vec![Route::new("prepacked", shape, move |a, c| {
            multiply(&executor, a, GemmInputB::Packed(&packed), c);
        })];
        // Its kernels for one row take only weights that are not packed.
        if m == 1 {
            let (rows, executor): (NdTensor<i8, 2>, _) = (b.to_tensor(), Executor::new());
            routes.push(Route::new("B in rows", shape, move |a, c| {
                multiply(&executor, a, GemmInputB::Unpacked(rows.view()), c);
            }));
            let (columns, executor) = (b.transposed().to_tensor(), Executor::new());
            routes.push(Route::new("B in columns", shape, move |a, c| {
                multiply(&executor, a, GemmInputB::Unpacked(columns.transposed()), c);
            }));
        }
        routes
    }
}
