// Times the stand-in against the original, in turns: race.mjs MODULE.wasm ROUNDS [MxNxK...]
import assert from "node:assert";
import { readFileSync } from "node:fs";

const SHAPES = [
  "8x8x8", "32x32x32", "100x100x100", "512x512x512", "1x768x768", "4x1536x384", "16x384x384",
  "128x384x1536", "77x77x64", "1500x64x27",
];
const FLOPS_A_TURN = 1e8;

const [path, rounds, ...chosen] = process.argv.slice(2);
const { instance } = await WebAssembly.instantiate(readFileSync(path));
const { prepare, multiply, checksum } = instance.exports;

/** The median of the original's time over the stand-in's, once both have given the same result. */
function race(isDouble, isTransposed, size) {
  const repeats = Math.ceil(FLOPS_A_TURN / size.reduce((flops, len) => flops * len, 2));
  const time = (onStandIn) => {
    const start = performance.now();
    multiply(onStandIn, isDouble, isTransposed, ...size, repeats);
    return performance.now() - start;
  };
  const [expected, actual] = [false, true].map((onStandIn) => {
    prepare(...size);
    time(onStandIn);
    return checksum();
  });
  assert.strictEqual(actual, expected, `the results differ at ${size}`);
  const ratios = Array.from({ length: rounds }, () => time(false) / time(true));
  return ratios.sort((left, right) => left - right)[ratios.length >> 1];
}

console.log("| m x n x k | f32 | f32, B transposed | f64 | f64, B transposed |");
const all = (chosen.length ? chosen : SHAPES).flatMap((shape) => {
  const size = shape.split("x").map(Number);
  const ratios = [false, true].flatMap((isDouble) =>
    [false, true].map((isTransposed) => race(isDouble, isTransposed, size)),
  );
  console.log(`| ${shape} | ${ratios.map((ratio) => ratio.toFixed(2)).join(" | ")} |`);
  return ratios;
});
const mean = Math.exp(all.reduce((sum, ratio) => sum + Math.log(ratio), 0) / all.length);
console.log(`geometric mean ${mean.toFixed(2)}, lowest ${Math.min(...all).toFixed(2)}`);
