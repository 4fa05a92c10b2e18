// From a photo to a network's input. The tests hold it to tasks/preprocess.py.

import { resize } from "./resize.js";

function halfToEven(whole) {
  const lower = Math.floor(whole / 2);
  return whole % 2 && lower % 2 ? lower + 1 : lower;
}

// The resized photo's size and offset in the input. A crop has negative offsets.
function place(photo, spec) {
  const [inputHeight, inputWidth] = spec.input_size, { resize: fitting, crop_fraction } = spec.preprocessing;
  if (fitting === "stretch") return { width: inputWidth, height: inputHeight, left: 0, top: 0 };
  if (fitting === "letterbox") {
    const scale = Math.min(inputHeight / photo.height, inputWidth / photo.width);
    const [width, height] = [photo.width, photo.height].map((side) => Math.max(1, Math.trunc(side * scale + 0.5)));
    return { width, height, left: (inputWidth - width) >> 1, top: (inputHeight - height) >> 1 };
  }
  let [height, width] = spec.input_size.map((side) => Math.trunc(side / crop_fraction + 1e-6));
  if (height * photo.width >= width * photo.height) width = Math.floor(height * photo.width / photo.height);
  else height = Math.floor(width * photo.height / photo.width);
  return { width, height, left: halfToEven(inputWidth - width), top: halfToEven(inputHeight - height) };
}

// The input, channels first, and where the photo lies in it.
export function prepare(photo, spec) {
  const [height, width] = spec.input_size, { interpolation, pad_value, color, mean, std } = spec.preprocessing;
  const at = place(photo, spec), resized = resize(photo, at.width, at.height, interpolation);
  const input = new Float32Array(3 * height * width);
  for (let channel = 0, to = 0; channel < 3; channel++) {
    const source = color === "bgr" ? 2 - channel : channel;
    const scaled = Float32Array.from({ length: 256 }, (_, value) => (value - mean[channel]) / std[channel]);
    for (let y = -at.top; y < height - at.top; y++) {
      for (let x = -at.left; x < width - at.left; x++) {
        const inside = y >= 0 && y < at.height && x >= 0 && x < at.width;
        input[to++] = scaled[inside ? resized[(y * at.width + x) * 3 + source] : pad_value];
      }
    }
  }
  return { input, placement: at };
}
