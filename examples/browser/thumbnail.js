// A thumbnail from an image file, with a resizer from `resizelab export RUN --part resizer --uint8`.

import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";

export async function loadResizer(url) {
  const session = await ort.InferenceSession.create(url);
  if (session.inputMetadata[0].type !== "uint8" || session.outputMetadata[0].type !== "uint8") {
    throw new Error("it is not a uint8 resizer");
  }
  return session;
}

/** Returns the thumbnail of a File or Blob as ImageData. */
export async function makeThumbnail(session, file) {
  const photo = await decode(file);
  const rgb = copyColours(photo.data, 4, new Uint8Array(photo.width * photo.height * 3), 3);
  const images = new ort.Tensor("uint8", rgb, [1, photo.height, photo.width, 3]);
  const { output } = await session.run({ images });
  const thumbnail = new ImageData(output.dims[2], output.dims[1]);
  copyColours(output.data, 3, thumbnail.data.fill(255), 4);
  return thumbnail;
}

/** Upright, in sRGB and flattened on white, as resizelab's own loader gives it. */
async function decode(file) {
  const bitmap = await createImageBitmap(file, { imageOrientation: "from-image" });
  const { width, height } = bitmap;
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.drawImage(bitmap, 0, 0);
  bitmap.close();
  return context.getImageData(0, 0, width, height);
}

function copyColours(source, sourceStep, target, targetStep) {
  for (let from = 0, to = 0; from < source.length; from += sourceStep, to += targetStep) {
    target[to] = source[from];
    target[to + 1] = source[from + 1];
    target[to + 2] = source[from + 2];
  }
  return target;
}
