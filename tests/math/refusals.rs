//! Bad input is an error that names its cause, and nothing is written.

use batchgemm::math::{self, InPlace};
use batchgemm::{Backend, Error, Isa, Options, TensorMut, TensorRef};

fn ones(shape: &[usize]) -> TensorRef<'static, f32> {
    TensorRef::new(&[1.0; 24], shape).unwrap()
}

#[track_caller]
fn refused(shape: &[usize], call: impl FnOnce(TensorMut<f32>) -> Result<(), Error>) -> String {
    let mut data = [7.0; 24];
    let error = call(TensorMut::new(&mut data, shape).unwrap()).unwrap_err();
    assert_eq!(data, [7.0; 24]);
    error.to_string()
}

#[test]
fn shapes_that_do_not_broadcast() {
    assert_eq!(
        refused(&[2, 3], |out| math::add(ones(&[2, 3]), ones(&[2])).write_to(out)),
        "axis 0 of B, of shape [2], does not fit shape [2, 3]"
    );
    assert_eq!(
        refused(&[1, 3], |out| math::exp(ones(&[2, 3])).write_to(out)),
        "axis 0 of A, of shape [2, 3], does not fit shape [1, 3]"
    );
    assert_eq!(
        math::mul(ones(&[2, 3]), ones(&[4, 1])).eval().unwrap_err().to_string(),
        "axis 0 of B, of shape [4, 1], does not match A, of shape [2, 3]"
    );
}

#[test]
fn a_new_tensor_in_place() {
    assert!(matches!(math::add(ones(&[2]), InPlace).eval(), Err(Error::Unsupported { .. })));
}

#[test]
fn a_bad_axis_or_output() {
    let sum = math::sum(ones(&[2, 3]));
    assert_eq!(refused(&[2], |out| sum.along(2).write_to(out)), "shape [2, 3] has no axis 2");
    assert!(matches!(sum.along(usize::MAX).eval(), Err(Error::Axis { .. })));
    assert!(matches!(math::sum(ones(&[])).along(0).item(), Err(Error::Axis { .. })));
    assert!(matches!(sum.along(0).item(), Err(Error::WrongShape { .. })));
    for shape in [&[3][..], &[2, 1], &[]] {
        assert!(refused(shape, |out| sum.along(1).write_to(out)).ends_with("fit shape [2]"));
    }
}

#[test]
fn a_second_axis() {
    for second in [0, 1] {
        let sum = math::sum(ones(&[2, 2])).along(0).along(second);
        assert!(refused(&[2], |out| sum.write_to(out)).contains("twice"));
        assert!(matches!(sum.eval(), Err(Error::Unsupported { .. })));
        assert!(matches!(sum.item(), Err(Error::Unsupported { .. })));
    }
}

#[test]
fn the_extremes_of_nothing() {
    let message = "axis 1 of shape [2, 0] is empty, so it has no maximum or minimum";
    for extreme in [math::max(ones(&[2, 0])), math::min(ones(&[2, 0]))] {
        assert_eq!(refused(&[2], |out| extreme.along(1).write_to(out)), message);
        assert_eq!(refused(&[], |out| extreme.write_to(out)), message);
    }
}

#[test]
fn a_norm_of_no_order() {
    for p in [-1.0, f32::NEG_INFINITY, f32::NAN] {
        assert!(refused(&[], |out| math::norm(ones(&[3]), p).write_to(out)).contains("order"));
    }
}

#[test]
fn settings_that_cannot_be_had() {
    let isa = [Isa::Neon, Isa::Avx2].into_iter().find(|isa| !isa.is_available());
    let backend = [Backend::Mkl, Backend::OpenBlas].into_iter().find(|one| !one.is_available());
    for options in [Options::new().isa(isa.unwrap()), Options::new().backend(backend.unwrap())] {
        let map = refused(&[3], |out| math::neg(InPlace).options(options).write_to(out));
        let sum = refused(&[], |out| math::sum(ones(&[3])).options(options).write_to(out));
        assert!(map.contains("not available") && map == sum, "{map}; {sum}");
    }
}

#[test]
fn a_bad_normalisation() {
    let norm = math::layer_norm(ones(&[2, 3]), 1.0);
    let cases = [
        (norm.along(2), "shape [2, 3] has no axis 2"),
        (norm.along(0).along(1), "`along` was called twice, but a normalisation takes one axis"),
        (norm.weight(ones(&[2])), "axis 0 of the scale, of shape [2], does not fit shape [2, 3]"),
        (norm.bias(ones(&[2])), "axis 0 of the bias, of shape [2], does not fit shape [2, 3]"),
        (math::softmax(ones(&[2])), "axis 0 of A, of shape [2], does not fit shape [2, 3]"),
        (math::rms_norm(InPlace, -1.0), "epsilon is negative or not finite"),
        (math::rms_norm(InPlace, f32::NAN), "epsilon is negative or not finite"),
    ];
    for (call, message) in cases {
        assert_eq!(refused(&[2, 3], |out| call.write_to(out)), message);
    }
    assert!(matches!(math::softmax(1.0).eval(), Err(Error::Rank { .. })));
    assert!(matches!(math::softmax::<f32>(InPlace).eval(), Err(Error::Unsupported { .. })));
}
