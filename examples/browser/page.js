import { loadResizer, makeThumbnail } from "./thumbnail.js";

const [input, status, result, canvas, link] = ["input", "[role=status]", "#result", "canvas", "a"].map(
  (selector) => document.querySelector(selector),
);

async function show(session, file) {
  result.hidden = input.disabled = true;
  status.textContent = `Resizing ${file.name}…`;
  try {
    const thumbnail = await makeThumbnail(session, file);
    canvas.width = thumbnail.width;
    canvas.height = thumbnail.height;
    canvas.getContext("2d").putImageData(thumbnail, 0, 0);
    link.href = canvas.toDataURL("image/png");
    link.download = `${file.name.replace(/\.[^.]*$/, "")}-thumbnail.png`;
    result.hidden = false;
    status.textContent = `${file.name} at ${thumbnail.width} × ${thumbnail.height} pixels.`;
  } catch (error) {
    status.textContent = `Cannot make a thumbnail of ${file.name}: ${error.message}`;
  }
  input.disabled = false;
}

try {
  const session = await loadResizer("resizer.onnx");
  input.addEventListener("change", () => input.files.length && show(session, input.files[0]));
  input.disabled = false;
  status.textContent = "Choose a photo.";
} catch (error) {
  status.textContent =
    `Cannot load resizer.onnx (${error.message}). ` +
    "Write it with: resizelab export RUN --part resizer --uint8 --out examples/browser/resizer.onnx";
}
