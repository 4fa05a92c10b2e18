// From a file to its upright pixels: { width, height, bytes }, with three bytes a pixel.

const MAX_MEGAPIXELS = 110;
const STRIP_PIXELS = 1 << 20; // iOS refuses a canvas as large as its camera's photos

export async function readPhoto(file) {
  // Models are trained and scored on the stored values, without the colour profile.
  const bitmap = await createImageBitmap(file, { colorSpaceConversion: "none" }).catch(() => {
    throw new Error(`${file.name} cannot be read as a picture. Try a JPEG or a PNG.`);
  });
  try {
    const { width, height } = bitmap;
    if (width * height > MAX_MEGAPIXELS * 1e6) {
      throw new Error(`${file.name} is over the limit of ${MAX_MEGAPIXELS} megapixels.`);
    }
    const rows = Math.min(height, Math.ceil(STRIP_PIXELS / width));
    const strip = new OffscreenCanvas(width, rows).getContext("2d", { willReadFrequently: true });
    strip.globalCompositeOperation = "copy";
    const bytes = new Uint8Array(width * height * 3);
    for (let top = 0, to = 0; top < height; top += rows) {
      strip.drawImage(bitmap, 0, -top);
      const rgba = strip.getImageData(0, 0, width, Math.min(rows, height - top)).data;
      for (let from = 0; from < rgba.length; from += 4) {
        bytes[to++] = rgba[from];
        bytes[to++] = rgba[from + 1];
        bytes[to++] = rgba[from + 2];
      }
    }
    return { width, height, bytes };
  } finally {
    bitmap.close();
  }
}
