// Everything that changes the page. Names enter it as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);
export const percent = (score) => `${Math.round(score * 100)}%`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function showModels(models, onChoice) {
  byId("models").append(...models.map(({ name, size_mb, spec }, index) => element(
    "label",
    {},
    element("input", { type: "radio", name: "model", checked: index === 0, onchange: () => onChoice(index) }),
    element("strong", {}, name),
    element("small", {}, `${size_mb.toFixed(1)} MB · ${spec.input_size.join("×")}`),
  )));
}

export function showPhoto(file) {
  const photo = byId("photo"), frame = byId("frame");
  URL.revokeObjectURL(photo.src);
  photo.onload = photo.onerror = ({ type }) => {
    frame.style.setProperty("--aspect", photo.naturalWidth / photo.naturalHeight);
    frame.hidden = type === "error";
    byId("empty").hidden = !frame.hidden;
    placeLabels();
  };
  photo.src = URL.createObjectURL(file);
}

export function showStatus(text, busy = false) {
  byId("main").setAttribute("aria-busy", busy);
  byId("status").textContent = text;
  for (const id of ["time", "boxes", "results"]) byId(id).replaceChildren();
}

export function showError(text) {
  Object.assign(byId("error"), { textContent: text, hidden: !text });
}

export function showResult(model, { found, networkMs, totalMs }, confidence) {
  const detects = model.task === "detect", shown = found.filter(({ score }) => !detects || score > confidence);
  const count = shown.length === 1 ? "1 object" : `${shown.length} objects`;
  showStatus(!detects ? "Best matches" : shown.length ? count : "Nothing found");
  byId("time").textContent = `Network ${Math.ceil(networkMs)} ms · in all ${Math.ceil(totalMs)} ms`;
  for (const { box, score, classId } of shown) {
    const name = model.spec.classes[classId], color = `hsl(${(classId * 222.5 + 45) % 360} 95% 66%)`;
    const row = element(
      box ? "button" : "div",
      { className: "row" },
      element("span", { className: "name", title: name }, name),
      element("span", { className: "bar" }),
      element("data", { value: score }, percent(score)),
    );
    row.style.setProperty("--class", color);
    row.style.setProperty("--score", percent(score));
    byId("results").append(element("li", {}, row));
    if (box) addBox(box, `${name} ${percent(score)}`, color, row);
  }
  placeLabels();
}

function addBox([x1, y1, x2, y2], label, color, row) {
  const box = element("div", { className: "box" }, element("span", {}, label));
  for (const [key, share] of Object.entries({ left: x1, top: y1, width: x2 - x1, height: y2 - y1 })) {
    box.style[key] = `${share * 100}%`;
  }
  box.style.setProperty("--class", color);
  byId("boxes").append(box);
  row.ariaPressed = false;
  row.onclick = () => {
    const chosen = !box.classList.contains("chosen");
    for (const other of byId("boxes").children) other.classList.toggle("chosen", chosen && other === box);
    for (const other of document.querySelectorAll(".row")) other.ariaPressed = chosen && other === row;
    if (chosen) byId("stage").scrollIntoView({ block: "nearest", behavior: "smooth" });
  };
}

// Keeps labels on the photo, and hides those that a better box's label would cover.
function placeLabels() {
  const photo = byId("photo").getBoundingClientRect(), taken = [];
  for (const box of byId("boxes").children) {
    box.classList.remove("high", "right");
    const wanted = box.firstChild.getBoundingClientRect();
    box.classList.toggle("high", wanted.top < photo.top);
    box.classList.toggle("right", wanted.right > photo.right);
    const { left, top, right, bottom } = box.firstChild.getBoundingClientRect();
    const covered = taken.some((at) => at.left < right && left < at.right && at.top < bottom && top < at.bottom);
    if (!box.classList.toggle("covered", covered)) taken.push({ left, top, right, bottom });
  }
}

addEventListener("resize", placeLabels);
