// From a network's output to what it found, best first: { score, classId }, and a detector's box.

const CLASSES_SHOWN = 5;
const byScore = (a, b) => b.score - a.score;

export function bestClasses(logits) {
  const peak = logits.reduce((a, b) => Math.max(a, b));
  const weights = Array.from(logits, (logit) => Math.exp(logit - peak)), total = weights.reduce((a, b) => a + b);
  return weights.map((weight, classId) => ({ score: weight / total, classId })).sort(byScore).slice(0, CLASSES_SHOWN);
}

// The network has decoded the table: a column for each candidate, with its centre, size and class scores.
// A box is x1, y1, x2, y2 as fractions of the photo.
export function bestBoxes(table, classCount, placement, { confidence, nms_iou, max_detections }) {
  const count = table.length / (4 + classCount), candidates = [], kept = [];
  for (let column = 0; column < count; column++) {
    const value = (row) => table[row * count + column];
    let classId = 0;
    for (let other = 1; other < classCount; other++) if (value(4 + other) > value(4 + classId)) classId = other;
    if (!(value(4 + classId) > confidence)) continue;
    const [x, y, width, height] = [0, 1, 2, 3].map(value);
    const box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2];
    candidates.push({ box, score: value(4 + classId), classId });
  }
  for (const next of candidates.sort(byScore)) {
    if (kept.length === max_detections) break;
    if (!kept.some((better) => better.classId === next.classId && iou(better.box, next.box) > nms_iou)) kept.push(next);
  }
  const { left, top, width, height } = placement;
  const fraction = (edge, index) => Math.min(Math.max(index % 2 ? (edge - top) / height : (edge - left) / width, 0), 1);
  return kept.map((found) => ({ ...found, box: found.box.map(fraction) }));
}

function iou(a, b) {
  const area = ([x1, y1, x2, y2]) => Math.max(x2 - x1, 0) * Math.max(y2 - y1, 0);
  const shared = area([Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3])]);
  return shared / (area(a) + area(b) - shared);
}
