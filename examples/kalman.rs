//! The prediction step of many Kalman filters at once. Their covariances are updated in place.
//!
//! `cargo run --example kalman`

use batchgemm::{Chain, Error, InPlace, Tensor, TensorRef, contract};

const TRACKS: usize = 1000;
const STEPS: usize = 10;

fn main() -> Result<(), Error> {
    // Each track is a position and a velocity. The velocity drifts a little in each step.
    let f = TensorRef::new(&[1.0, 1.0, 0.0, 1.0], &[2, 2])?;
    let q = TensorRef::new(&[0.0, 0.0, 0.0, 0.25], &[2, 2])?;
    let states = (0..TRACKS).flat_map(|track| [0.0, track as f64]).collect();
    let mut x = Tensor::from_vec(states, &[TRACKS, 2])?;
    let mut p = Tensor::from_vec([1.0, 0.0, 0.0, 1.0].repeat(TRACKS), &[TRACKS, 2, 2])?;

    for _ in 0..STEPS {
        x = contract("ij,tj->ti", f, &x).eval()?;
        Chain::new(f, InPlace, f.transposed()).input(q).write_to(p.view_mut())?;
    }

    let (state, covariance) = (x.view().selected(0, 7)?, p.view().selected(0, 7)?);
    println!("track 7: {:?}", state.to_tensor()?);
    println!("its covariance: {:?}", covariance.to_tensor()?);
    Ok(())
}
