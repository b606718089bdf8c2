//! Multiplies an attention-shaped batch, or two arrays saved by NumPy.
//!
//! ```text
//! cargo run --release --example matmul
//! cargo run --release --example matmul -- a.npy b.npy out.npy
//! ```

use std::{
    env,
    error::Error,
    ffi::OsString,
    fs::File,
    hint::black_box,
    io::{self, BufRead, BufReader, BufWriter, ErrorKind, Write},
    path::Path,
    process::ExitCode,
    time::{Duration, Instant},
};

use batchgemm::{Element, Product, Tensor, TensorMut, TensorRef};
use npyz::{AutoSerialize, DType, Deserialize, NpyFile, Order, TypeChar, WriterBuilder};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    let outcome = match &arguments[..] {
        [] => attention(),
        [a, b, out] => multiply_files(a.as_ref(), b.as_ref(), out.as_ref()),
        _ => Err("give no arguments, or three: a.npy b.npy out.npy".into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

/// The scores `Q K' / sqrt(dim)` of every head, checked and timed against a plain loop.
fn attention() -> Outcome {
    let [batch, heads, len, dim] = [8, 12, 128, 64];
    let wave = |step: f32| (0..batch * heads * len * dim).map(move |i| (i as f32 * step).sin());
    let (q, k): (Vec<f32>, Vec<f32>) = (wave(0.37).collect(), wave(0.73).collect());
    let scale = 1.0 / (dim as f32).sqrt();

    let queries = TensorRef::new(&q, &[batch, heads, len, dim])?;
    let keys = TensorRef::new(&k, &[batch, heads, len, dim])?;
    let product = Product::new(queries, keys.transposed()).alpha(scale);
    let mut scores = vec![0.0; batch * heads * len * len];
    let mut out = TensorMut::new(&mut scores, &[batch, heads, len, len])?;
    println!("{:?} x {:?}", queries.shape(), keys.transposed().shape());
    println!("route: {}", product.route(&out)?);

    let serial = best_time(|| Ok(product.threads(1).write_to(out.view_mut())?))?;
    let threaded = best_time(|| Ok(product.write_to(out.view_mut())?))?;
    let mut expected = vec![0.0; scores.len()];
    let plain = best_time(|| {
        plain_scores(&q, &k, [len, dim], scale, black_box(&mut expected));
        Ok(())
    })?;

    // Each side rounds `dim` times, in a sum whose terms are at most one in size.
    let bound = scale * (dim * dim) as f32 * f32::EPSILON;
    let differences = scores.iter().zip(&expected).map(|(x, y)| (x - y).abs());
    let worst = differences.max_by(f32::total_cmp).unwrap_or(0.0);
    if worst.is_nan() || worst > bound {
        return Err(format!("differs from the plain loop by {worst:e}, over {bound:e}").into());
    }
    println!("agrees with a plain loop: the largest difference is {worst:.1e}");
    let operations = 2.0 * (scores.len() * dim) as f64;
    for (name, time) in [("plain loop", plain), ("one thread", serial), ("threaded", threaded)] {
        let (seconds, gain) = (time.as_secs_f64(), plain.div_duration_f64(time));
        let (ms, gflops) = (seconds * 1e3, operations / seconds / 1e9);
        println!("{name:<10} {ms:8.2} ms {gflops:7.1} GFLOP/s {gain:6.1}x");
    }
    Ok(())
}

fn plain_scores(q: &[f32], k: &[f32], [len, dim]: [usize; 2], scale: f32, scores: &mut [f32]) {
    let heads = q.chunks(len * dim).zip(k.chunks(len * dim));
    for ((q, k), scores) in heads.zip(scores.chunks_mut(len * len)) {
        for (query, row) in q.chunks(dim).zip(scores.chunks_mut(len)) {
            for (key, score) in k.chunks(dim).zip(row) {
                *score = scale * query.iter().zip(key).map(|(x, y)| x * y).sum::<f32>();
            }
        }
    }
}

fn best_time(mut run: impl FnMut() -> Outcome) -> Outcome<Duration> {
    (0..5).try_fold(Duration::MAX, |best, _| {
        let start = Instant::now();
        run()?;
        Ok(best.min(start.elapsed()))
    })
}

/// `numpy.matmul` on files.
fn multiply_files(a: &Path, b: &Path, out: &Path) -> Outcome {
    let (a, b) = (ArrayFile::open(a)?, ArrayFile::open(b)?);
    match (a.bits, b.bits) {
        (32, 32) => multiply::<f32>(a, b, out),
        (64, 64) => multiply::<f64>(a, b, out),
        (left, right) => {
            let (a, b) = (a.path.display(), b.path.display());
            Err(format!("{a} holds float{left} and {b} float{right}: convert one with astype")
                .into())
        }
    }
}

fn multiply<T>(a: ArrayFile<'_>, b: ArrayFile<'_>, out: &Path) -> Outcome
where
    T: Element + Deserialize + AutoSerialize,
{
    let (mut a_elements, mut b_elements) = (Vec::<T>::new(), Vec::new());
    let (a, b) = (a.read(&mut a_elements)?, b.read(&mut b_elements)?);
    let product = Product::new(a, b);
    let mut result = product.eval()?;
    save(&result, out).map_err(|error| format!("cannot write {}: {error}", out.display()))?;
    println!("{:?} x {:?} = {:?} in {}", a.shape(), b.shape(), result.shape(), out.display());
    println!("route: {}", product.route(&result.view_mut())?);
    Ok(())
}

/// A `.npy` file of floats, whose header has been read.
struct ArrayFile<'a> {
    path: &'a Path,
    file: NpyFile<BufReader<File>>,
    bits: u64,
}

impl<'a> ArrayFile<'a> {
    fn open(path: &'a Path) -> Outcome<Self> {
        let name = path.display();
        let file = File::open(path).map_err(|error| format!("cannot open {name}: {error}"))?;
        let file = read_header(BufReader::new(file)).map_err(|error| {
            format!("{name} is not an array from numpy.save: {}", cause(&error))
        })?;
        match file.dtype() {
            DType::Plain(dtype)
                if dtype.type_char() == TypeChar::Float && matches!(dtype.size_field(), 4 | 8) =>
            {
                Ok(Self { path, file, bits: 8 * dtype.size_field() })
            }
            other => {
                Err(format!("{name} has dtype {}, not float32 or float64", other.descr()).into())
            }
        }
    }

    /// Reads the array into `elements`, in the order of the file, and views it there.
    fn read<T: Deserialize>(self, elements: &mut Vec<T>) -> Outcome<TensorRef<'_, T>> {
        let name = self.path.display();
        let lens = self.file.shape().iter().map(|&len| usize::try_from(len));
        let mut shape = lens.collect::<Result<Vec<_>, _>>()?;
        let mut axes: Vec<usize> = (0..shape.len()).collect();
        // Fortran order is row-major order with the axes reversed.
        if self.file.order() == Order::Fortran {
            shape.reverse();
            axes.reverse();
        }
        *elements = (self.file.into_vec())
            .map_err(|error| format!("cannot read the elements of {name}: {}", cause(&error)))?;
        let view = TensorRef::new(elements, &shape).and_then(|view| view.permuted(&axes));
        Ok(view.map_err(|error| format!("{name}: {error}"))?)
    }
}

/// The parser would allocate whatever length the header claims, and takes twice as long for each
/// bracket that is left open. An array of floats needs 128 bytes or so, and two brackets.
fn read_header(mut reader: BufReader<File>) -> io::Result<NpyFile<BufReader<File>>> {
    if let [0x93, b'N', b'U', b'M', b'P', b'Y', version, _, a, b, c, d, ref rest @ ..] =
        *reader.fill_buf()?
    {
        let len = u32::from_le_bytes(if version == 1 { [a, b, 0, 0] } else { [a, b, c, d] });
        let brackets = rest.iter().take(len as usize).filter(|byte| b"([{".contains(byte));
        if len > 4096 || brackets.count() > 8 {
            return Err(io::Error::other(format!("its header of {len} bytes is too long or deep")));
        }
    }
    NpyFile::new(reader)
}

fn cause(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::UnexpectedEof => "the file ends too soon".into(),
        _ => error.to_string(),
    }
}

fn save<T: AutoSerialize + Copy>(tensor: &Tensor<T>, path: &Path) -> io::Result<()> {
    let shape: Vec<u64> = tensor.shape().iter().map(|&len| len as u64).collect();
    let mut file = BufWriter::new(File::create(path)?);
    let options = npyz::WriteOptions::new().default_dtype().shape(&shape);
    let mut writer = options.writer(&mut file).begin_nd()?;
    writer.extend(tensor.as_slice().iter().copied())?;
    writer.finish()?;
    file.flush()
}
