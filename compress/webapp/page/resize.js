// Resizing that gives the bytes the model was scored with. A canvas filters differently in every browser.

export function resize(photo, width, height, interpolation) {
  // NCNN's resize reads two pixels each way, which a one-pixel side does not have.
  if (interpolation === "bilinear" && Math.min(photo.width, photo.height) > 1) return bilinear(photo, width, height);
  const cubic = interpolation === "bicubic_antialiased";
  const across = (bytes, rows) => resample(bytes, rows, photo.width, 3, width, cubic);
  const down = (bytes, columns) => resample(bytes, 1, photo.height, columns * 3, height, cubic);
  // Each pass rounds, so their order is Pillow's too.
  return photo.height - height > Math.max(2 * (photo.width - width), 0)
    ? across(down(photo.bytes, photo.width), height)
    : down(across(photo.bytes, photo.height), width);
}

// For each new position, the first of its two neighbours, and their weights out of 2048.
function neighbours(length, newLength) {
  return Array.from({ length: newLength }, (_, position) => {
    const centre = Math.min(Math.max(Math.fround((position + 0.5) * (length / newLength) - 0.5), 0), length - 1);
    const first = Math.min(Math.floor(centre), length - 2);
    return [first, Math.round(Math.fround(1 - (centre - first)) * 2048), Math.round((centre - first) * 2048)];
  });
}

// No antialiasing, in NCNN's fixed point.
function bilinear(photo, width, height) {
  const { bytes } = photo, stride = photo.width * 3, columns = neighbours(photo.width, width);
  const result = new Uint8Array(width * height * 3);
  let to = 0;
  for (const [row, upper, lower] of neighbours(photo.height, height)) {
    for (const [column, left, right] of columns) {
      for (let at = row * stride + column * 3, end = at + 3; at < end; at++) {
        const above = (bytes[at] * left + bytes[at + 3] * right) >> 4;
        const below = (bytes[at + stride] * left + bytes[at + stride + 3] * right) >> 4;
        result[to++] = (((above * upper) >> 16) + ((below * lower) >> 16) + 2) >> 2;
      }
    }
  }
  return result;
}

function filterWeight(distance, cubic) {
  const x = Math.abs(distance);
  if (!cubic) return Math.max(1 - x, 0);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

// Antialiased, along the middle axis of [lines][length][depth] bytes, in Pillow's fixed point.
function resample(bytes, lines, length, depth, newLength, cubic) {
  const result = new Uint8ClampedArray(lines * newLength * depth);
  const step = length / newLength, widening = Math.max(step, 1), reach = cubic ? 2 * widening : widening;
  for (let position = 0; position < newLength; position++) {
    const centre = (position + 0.5) * step, first = Math.max(Math.trunc(centre - reach + 0.5), 0);
    const count = Math.min(Math.trunc(centre + reach + 0.5), length) - first;
    const shares = Array.from({ length: count }, (_, tap) => filterWeight((first + tap + 0.5 - centre) / widening, cubic));
    const total = shares.reduce((sum, share) => sum + share);
    const weights = Int32Array.from(shares, (share) => share / total * (1 << 22) + Math.sign(share) / 2);
    for (let line = 0; line < lines; line++) {
      const from = (line * length + first) * depth, to = (line * newLength + position) * depth;
      for (let item = 0; item < depth; item++) {
        let sum = 1 << 21;
        for (let tap = 0; tap < count; tap++) sum += bytes[from + tap * depth + item] * weights[tap];
        result[to + item] = sum >> 22;
      }
    }
  }
  return result;
}
