// The page's side of the service worker.

function settled(worker, states) {
  return new Promise((resolve) => {
    const check = () => [...states, "redundant"].includes(worker.state) && resolve(worker.state !== "redundant");
    worker.addEventListener("statechange", check);
    check();
  });
}

async function isNewestBuild() {
  const folder = new URL(import.meta.url).pathname.split("/").at(-2);
  return (await (await fetch("./")).text()).includes(folder);
}

// Resolves once the app is saved, and rejects with the reason why it cannot be.
// `onUpdate` is called when a newer build is saved, which a reload then shows.
export async function saveForOffline(onUpdate) {
  const workers = navigator.serviceWorker;
  if (!workers) {
    throw new Error(isSecureContext ? "this browser window does not allow it" : "it needs HTTPS or localhost");
  }
  const known = await workers.getRegistration();
  const ours = known?.active && known.scope === new URL("./", location).href;
  const registration = ours ? known : await workers.register("service-worker.js", { updateViaCache: "none" });
  if (!await settled(registration.active ?? registration.waiting ?? registration.installing, ["activated"])) {
    throw new Error("a file could not be downloaded or stored");
  }
  const offer = async (worker) => {
    if (!worker || !await settled(worker, ["installed", "activated"])) return;
    if (await isNewestBuild()) worker.postMessage("drop older builds");
    else onUpdate();
  };
  registration.addEventListener("updatefound", () => offer(registration.installing));
  offer(registration.installing ?? registration.waiting);
  // An installed app is resumed far more often than it is started. Without a network, the check just fails.
  const lookForUpdate = () => document.hidden || registration.update().catch(() => {});
  document.addEventListener("visibilitychange", lookForUpdate);
  lookForUpdate();
}
