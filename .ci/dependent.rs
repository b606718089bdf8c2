//! A program of `.ci/vendor`'s outside crate, which fails unless a library computes its product.

use batchgemm::{Backend, Error, Product, TensorRef};

fn main() -> Result<(), Error> {
    let p = TensorRef::new(&[1.0_f32, 2.0, 3.0, 4.0], &[2, 2])?;
    let q = TensorRef::new(&[5.0, 6.0, 7.0, 8.0], &[2, 2])?;
    let vendors = [Backend::Mkl, Backend::OpenBlas, Backend::Cblas];
    let vendor = vendors.into_iter().find(|vendor| vendor.is_available()).expect("a feature");
    let product = Product::new(p, q).backend(vendor);
    let mut pq = product.eval()?;
    println!("{:.0?}", pq.as_slice());
    println!("{}", product.route(&pq.view_mut())?);
    Ok(())
}
