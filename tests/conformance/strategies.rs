//! One shape for each way that the native backend has of computing a product, with every epilogue.

use batchgemm::{Backend, BatchRule, Isa, Options, Product, Tensor, TensorRef};

use crate::harness::{Case, Form, Size, check_in_turn};

const N: Form = Form::Dense;
const T: Form = Form::Transposed;

/// The size, the forms of A and B, and the kernel that `f32` takes with AVX2.
const WAYS: [(Size, [Form; 2], &str); 21] = [
    ([35, 2, 2, 2], [N, N], "B in registers"),
    ([35, 7, 4, 4], [N, N], "B in registers"),
    ([35, 5, 7, 6], [N, N], "B in registers"),
    ([5, 16, 16, 16], [N, N], "tiles, unpacked"),
    ([2, 230, 41, 37], [T, N], "tiles, unpacked"),
    ([1, 7, 19, 1700], [N, N], "tiles, packing B"),
    ([21, 9, 11, 13], [N, T], "tiles, packing B"),
    ([1, 27, 131, 790], [N, N], "tiles, packing B"),
    ([1, 101, 97, 301], [N, T], "tiles, packing B"),
    ([1, 199, 259, 115], [T, N], "tiles, packing B"),
    ([2, 2, 1031, 39], [N, N], "tiles, streaming B"),
    ([1, 3, 4133, 19], [N, N], "tiles, streaming B"),
    ([1, 23, 1061, 33], [T, N], "tiles, streaming B"),
    ([2, 1, 2051, 19], [N, N], "one row, sweeping B"),
    ([1, 1, 4099, 9], [N, N], "one row, sweeping B"),
    ([9, 1, 1, 4203], [N, N], "dot products"),
    ([3, 1, 203, 77], [N, T], "dot products"),
    ([1, 13, 135, 801], [T, T], "dot products"),
    ([1, 110, 3, 403], [N, T], "dot products"),
    ([2, 24, 227, 101], [N, T], "staged, packing A in place of B"),
    ([1, 46, 401, 187], [T, T], "staged, packing A in place of B"),
];

/// When a threshold moves, this says which shape has to move with it.
#[test]
fn each_shape_takes_its_way() {
    if !Isa::Avx2.is_available() {
        return;
    }
    let options = Options::new().backend(Backend::Native).isa(Isa::Avx2);
    for (size, [a, b], kernel) in WAYS {
        let case = Case::batch(size, [a, b, N]);
        let data = vec![0.0_f32; case.a.data.len().max(case.b.data.len())];
        let [a, b] = [&case.a, &case.b]
            .map(|array| TensorRef::with_strides(&data, 0, &array.shape, &array.strides).unwrap());
        let mut out = Tensor::zeros(&case.out.shape).unwrap();
        let route = Product::new(a, b).options(options).route(&out.view_mut()).unwrap();
        assert_eq!(route.kernel(), kernel, "{size:?}");
    }
}

#[test]
fn each_way_with_each_epilogue() {
    for (index, (size @ [items, m, n, k], [a, b], _)) in WAYS.into_iter().enumerate() {
        let plain = || Case::batch(size, [a, b, N]);
        let cases = [
            plain(),
            plain().scaled(-2.0, 3.0),
            plain().with_input(&[items, m, 1], N).with_bias(&[n], N).scaled(1.0, 1.0).with_relu(),
            Case::shaped([&[2, m, k], &[2, k, n], &[m, n]], [a, b, Form::Padded])
                .with_rule(BatchRule::Summed)
                .with_bias(&[n], N)
                .scaled(2.0, -1.0),
        ];
        for (turn, case) in cases.into_iter().enumerate() {
            check_in_turn(&case.exact().fenced(), 4 * index + turn);
        }
    }
}
