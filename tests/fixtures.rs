//! What PyTorch and SciPy compute and refuse, as `fixtures/generate.py` recorded it. That script
//! describes the format.

use std::{fmt::Debug, str::FromStr};

use batchgemm::{
    Activation, Element, Error, Isa, Options, TensorMut, TensorRef, addbmm, addmm, addmv, addr,
    affine, baddbmm, bmm, dot, matmul,
    sparse::{Csr, Product},
};

#[path = "fixtures/contractions.rs"]
mod contractions;
#[cfg(feature = "mixed")]
#[path = "fixtures/mixed.rs"]
mod mixed;

/// A number in a fixture.
trait Recorded: Copy + PartialEq + Debug {
    fn read(text: &str) -> Self;
    /// Its real and imaginary part, as nearly as `f64` can say.
    fn parts(self) -> [f64; 2];
}

fn parse<X: FromStr<Err: Debug>>(text: &str) -> X {
    text.parse().unwrap()
}

#[cfg(feature = "complex")]
fn complex<X: FromStr<Err: Debug>>(text: &str) -> num_complex::Complex<X> {
    let (re, im) = text.split_once(',').unwrap_or((text, "0"));
    num_complex::Complex::new(parse(re), parse(im))
}

macro_rules! fixtures {
    ($($(#[$cfg:meta])? $name:ident: $type:ty = $read:path, $parts:expr;)+) => {$(
        $(#[$cfg])?
        impl Recorded for $type {
            fn read(text: &str) -> Self {
                $read(text)
            }

            fn parts(self) -> [f64; 2] {
                ($parts as fn(Self) -> [f64; 2])(self)
            }
        }

        $(#[$cfg])?
        #[test]
        fn $name() {
            check_all::<$type>(include_str!(concat!("fixtures/", stringify!($name), ".txt")));
        }
    )+};
}

fn real(value: impl Into<f64>) -> [f64; 2] {
    [value.into(), 0.0]
}

fixtures! {
    f32: f32 = parse, real;
    f64: f64 = parse, real;
    u8: u8 = parse, real;
    i8: i8 = parse, real;
    i16: i16 = parse, real;
    i32: i32 = parse, real;
    i64: i64 = parse, |value| real(value as f64);
    #[cfg(feature = "half")]
    f16: half::f16 = parse, real;
    #[cfg(feature = "half")]
    bf16: half::bf16 = parse, real;
    #[cfg(feature = "complex")]
    c32: num_complex::Complex<f32> = complex, |value| [value.re.into(), value.im.into()];
    #[cfg(feature = "complex")]
    c64: num_complex::Complex<f64> = complex, |value| [value.re, value.im];
}

/// A tensor with the framework's strides.
#[derive(Clone)]
struct Strided<T> {
    shape: Vec<usize>,
    strides: Vec<isize>,
    offset: usize,
    storage: Vec<T>,
}

impl<T> Strided<T> {
    fn view(&self) -> TensorRef<'_, T> {
        TensorRef::with_strides(&self.storage, self.offset, &self.shape, &self.strides).unwrap()
    }

    fn view_mut(&mut self) -> TensorMut<'_, T> {
        TensorMut::with_strides(&mut self.storage, self.offset, &self.shape, &self.strides).unwrap()
    }
}

/// The lines of one case.
struct Case<'a>(&'a str);

impl<'a> Case<'a> {
    /// The words after `key`, if a line starts with it.
    fn words(&self, key: &str) -> Option<Vec<&'a str>> {
        self.0
            .lines()
            .map(str::split_whitespace)
            .find_map(|mut words| (words.next() == Some(key)).then(|| words.collect()))
    }

    fn word(&self, key: &str) -> Option<&'a str> {
        self.words(key).map(|words| words[0])
    }

    fn list<X>(&self, key: &str, read: fn(&str) -> X) -> Vec<X> {
        self.words(key).unwrap_or_default().into_iter().map(read).collect()
    }

    fn tensor<T: Recorded>(&self, key: &str) -> Option<Strided<T>> {
        let words = self.words(key)?;
        let axes = |word: usize| words[word].trim_matches(['[', ']']).split_terminator(',');
        Some(Strided {
            shape: axes(0).map(parse).collect(),
            strides: axes(1).map(parse).collect(),
            offset: parse(words[2]),
            storage: words[3..].iter().map(|word| T::read(word)).collect(),
        })
    }

    fn run<T: Recorded + Element<Scalar: Recorded>>(
        &self,
        out: &mut Strided<T>,
    ) -> Result<(), Error> {
        let tensors = ["a", "b", "input", "bias"].map(|key| self.tensor::<T>(key));
        let [a, b, input, bias] =
            tensors.each_ref().map(|tensor| tensor.as_ref().map(Strided::view));
        let scalar = |key, default| T::Scalar::read(self.word(key).unwrap_or(default));
        let alpha = scalar("alpha", "1");
        let beta = scalar("beta", if input.is_some() { "1" } else { "0" });

        if let Some(csr) = self.words("csr") {
            let [offsets, columns] = ["offsets", "columns"].map(|key| self.list(key, parse::<u32>));
            let values = self.list("values", T::read);
            let s = Csr::new([parse(csr[0]), parse(csr[1])], &offsets, &columns, &values)?;
            let s = if csr.contains(&"transposed") { s.transposed() } else { s };
            let product = match self.word("call").unwrap() {
                "sparse_dense" => Product::sparse_dense(s, b.unwrap()),
                _ => Product::dense_sparse(a.unwrap(), s),
            };
            return product.alpha(alpha).beta(beta).write_to(out.view_mut());
        }

        let (a, b) = (a.unwrap(), b.unwrap());
        let activation = self.words("relu").map_or(Activation::Identity, |_| Activation::Relu);
        match self.word("call").unwrap() {
            "bmm" => bmm(a, b, out.view_mut()),
            "matmul" => matmul(a, b, out.view_mut()),
            "baddbmm" => baddbmm(input, a, b, beta, alpha, out.view_mut()),
            "addbmm" => addbmm(input, a, b, beta, alpha, out.view_mut()),
            "addmm" => addmm(input, a, b, beta, alpha, out.view_mut()),
            "addmv" => addmv(input, a, b, beta, alpha, out.view_mut()),
            "addr" => addr(input, a, b, beta, alpha, out.view_mut()),
            "dot" => dot(a, b).map(|sum| out.storage[out.offset] = sum),
            "affine" => affine(a, b, bias.unwrap(), activation, out.view_mut()),
            unknown => panic!("no call is named {unknown}"),
        }
    }

    fn check<T: Recorded + Element<Scalar: Recorded>>(&self) {
        let expected = self.tensor::<T>("expect");
        let mut out = self.tensor("out").unwrap_or_else(|| {
            let mut out = expected.clone().unwrap();
            out.storage.fill(T::read("77"));
            out
        });
        let before = out.storage.clone();
        let result = self.run(&mut out);

        if let Some(variant) = self.word("refused") {
            let found = format!("{result:?}");
            assert!(found.starts_with(&format!("Err({variant} ")), "{found} for\n{}", self.0);
            assert_eq!(out.storage, before, "written in spite of\n{}", self.0);
            return;
        }
        assert_eq!(result, Ok(()), "for\n{}", self.0);
        let (expected, tolerance) = (expected.unwrap(), self.word("tolerance").map(parse::<f64>));
        assert_eq!(out.shape, expected.shape);
        for (&found, &expected) in out.view().iter().zip(expected.view().iter()) {
            let ([x, xi], [y, yi]) = (found.parts(), expected.parts());
            let agrees = found == expected
                || (x.is_nan() && y.is_nan())
                || tolerance.is_some_and(|tolerance| (x - y).hypot(xi - yi) <= tolerance);
            assert!(agrees, "{found:?}, not {expected:?}, for\n{}", self.0);
        }
    }
}

fn engines() -> impl Iterator<Item = Options> {
    let isas = [Isa::Portable, Isa::Avx2, Isa::Avx512, Isa::Neon, Isa::Simd128].into_iter();
    isas.filter(|isa| isa.is_available()).map(|isa| Options::new().isa(isa))
}

fn each_case(file: &str, count: usize, check: fn(&Case)) {
    let file = file.replace('\r', "");
    let cases: Vec<_> = file.split("\n\n").skip(1).map(Case).collect();
    assert_eq!(cases.len(), count);
    cases.iter().for_each(check);
}

fn check_all<T: Recorded + Element<Scalar: Recorded>>(file: &str) {
    let file = file.replace('\r', "");
    let cases: Vec<_> = file.split("\n\n").skip(1).map(Case).collect();
    assert!(cases.len() >= 40, "the file has only {} cases", cases.len());
    cases.iter().for_each(Case::check::<T>);
}
