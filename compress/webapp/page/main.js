import { saveForOffline } from "./offline.js";
import settings from "./settings.js";
import { byId, percent, showError, showModels, showPhoto, showResult, showStatus } from "./view.js";

const slider = byId("confidence");
let modelIndex = 0, newFile, result, engine;
let working = true, outdated = false, touched = false;

function ask(request) {
  engine ??= new Worker(new URL("engine.js", import.meta.url), { type: "module" });
  return new Promise((resolve) => {
    engine.onmessage = ({ data }) => resolve(data);
    engine.onerror = () => {
      engine = undefined;
      resolve({ error: "The app could not start its runtime. Reload the page, or update the browser." });
    };
    engine.postMessage(request);
  });
}

// Choices made in the meantime are answered once, after the request that is under way.
async function refresh() {
  outdated = true;
  if (working) return;
  working = true;
  result = undefined;
  showError("");
  let answer;
  while (outdated) {
    // Weaker boxes never suppress stronger ones, so the slider can filter one answer.
    const request = { modelIndex, file: newFile, confidence: Number(slider.min) };
    [outdated, newFile] = [false, undefined];
    showStatus(byId("photo").src ? "Looking…" : "Loading the model…", true);
    answer = await ask(request);
  }
  working = false;
  result = answer.found && answer;
  showError(answer.error ?? "");
  showStatus(answer.error ? "" : "Ready");
  render();
}

function render() {
  const model = settings.models[modelIndex];
  byId("least").value = percent(slider.value);
  byId("threshold").hidden = !result || model.task !== "detect";
  if (result) showResult(model, result, slider.valueAsNumber);
}

// A photo from the camera may exist nowhere else, so only an untouched page reloads by itself.
function offerUpdate() {
  if (touched) Object.assign(byId("update"), { hidden: false, onclick: () => location.reload() });
  else location.reload();
}

showModels(settings.models, (index) => {
  modelIndex = index;
  refresh();
});
slider.value = settings.postprocessing.confidence;
slider.oninput = render;
for (const input of [byId("camera"), byId("gallery")]) {
  input.onclick = () => { touched = true; };
  input.onchange = () => {
    if (!input.files.length) return;
    [newFile, touched] = [input.files[0], true];
    input.value = ""; // or the same file could not be chosen again
    showPhoto(newFile);
    refresh();
  };
}
addEventListener("beforeinstallprompt", (offer) => {
  const button = byId("install");
  button.hidden = false;
  button.onclick = () => {
    button.hidden = true;
    offer.prompt();
  };
});

// Saving comes first, so that the runtime is downloaded once and not twice.
showStatus("Saving the app on this device…", true);
try {
  await saveForOffline(offerUpdate);
  byId("offline").textContent = "Works offline";
  if (matchMedia("(display-mode: standalone)").matches) navigator.storage?.persist();
} catch (error) {
  byId("offline").textContent = "Online only";
  Object.assign(byId("unsaved"), { hidden: false, textContent: `The app is not saved for offline use: ${error.message}.` });
}
working = false;
refresh();
