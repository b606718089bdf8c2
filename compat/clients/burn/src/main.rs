//! Runs layers of models on burn's CPU backend, on request.
//!
//! Each line of input is `names`, or else `output` or `time` and a layer's name. The answer is one
//! line of JSON: the layers' names, the layer's output, or the seconds that it took.

mod layers;

use std::{error::Error, io, time::Instant};

fn main() -> Result<(), Box<dyn Error>> {
    let layers = layers::all();
    for line in io::stdin().lines() {
        let line = line?;
        if line == "names" {
            println!("{:?}", layers.iter().map(|layer| layer.name).collect::<Vec<_>>());
            continue;
        }
        let (request, name) = line.split_once(' ').ok_or("expected a request and a name")?;
        let layer = layers.iter().find(|layer| layer.name == name).ok_or("unknown layer")?;
        let start = Instant::now();
        let output = (layer.forward)();
        let seconds = start.elapsed().as_secs_f64();
        match request {
            "output" => println!("{:?}", output.into_data().iter::<f32>().collect::<Vec<_>>()),
            "time" => println!("{seconds}"),
            _ => return Err(format!("unknown request {request:?}").into()),
        }
    }
    Ok(())
}
