// The worker that runs the models, so that the page stays responsive. It takes one request at a time.

import { bestBoxes, bestClasses } from "./findings.js";
import { readPhoto } from "./photo.js";
import { prepare } from "./prepare.js";
import settings from "./settings.js";

const inApp = (file) => new URL(`../../${file}`, import.meta.url).href;
const networks = new Map();
let photo;

async function load({ file, spec }) {
  const ort = await import(inApp(settings.runtime));
  ort.env.wasm.numThreads = 1; // more would need headers that most static hosts cannot send
  const session = await ort.InferenceSession.create(inApp(file));
  const run = async (input) => {
    const tensor = new ort.Tensor("float32", input, [1, 3, ...spec.input_size]);
    return (await session.run({ [session.inputNames[0]]: tensor }))[session.outputNames[0]].data;
  };
  // The first run is slow, and would spoil a comparison of models.
  await run(new Float32Array(3 * spec.input_size[0] * spec.input_size[1]));
  return run;
}

// `file` is given only when the photo has changed. Without any photo, the model is just loaded.
async function answer({ modelIndex, file, confidence }) {
  const model = settings.models[modelIndex];
  if (file) {
    photo = undefined;
    photo = await readPhoto(file);
  }
  if (!networks.has(model)) {
    networks.set(model, await load(model).catch((error) => {
      throw new Error(`${model.name} cannot be loaded: ${error.message ?? error}`);
    }));
  }
  if (!photo) return {};
  const started = performance.now();
  const { input, placement } = prepare(photo, model.spec);
  const prepared = performance.now();
  const output = await networks.get(model)(input);
  const networkMs = performance.now() - prepared;
  const found = model.task === "detect"
    ? bestBoxes(output, model.spec.classes.length, placement, { ...settings.postprocessing, confidence })
    : bestClasses(output);
  return { found, networkMs, totalMs: performance.now() - started };
}

onmessage = async ({ data }) => {
  postMessage(await answer(data).catch((error) => ({ error: error.message ?? String(error) })));
};
