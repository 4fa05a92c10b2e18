// The page's side of the service worker.

function settled(worker, states) {
  return new Promise((resolve) => {
    const check = () => [...states, "redundant"].includes(worker.state) && resolve(worker.state !== "redundant");
    worker.addEventListener("statechange", check);
    check();
  });
}

// Resolves once the app is saved, and rejects with the reason why it cannot be.
// A newer build waits until the function given to `onUpdate` is called, which then reloads the page.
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
  const current = registration.active;
  current.addEventListener("statechange", () => current.state === "redundant" && location.reload());
  const offer = async (worker) => {
    if (worker && await settled(worker, ["installed"])) onUpdate(() => worker.postMessage("take over"));
  };
  registration.addEventListener("updatefound", () => offer(registration.installing));
  offer(registration.installing ?? registration.waiting);
  // An installed app is resumed far more often than it is started. Without a network, the check just fails.
  const lookForUpdate = () => document.hidden || registration.update().catch(() => {});
  document.addEventListener("visibilitychange", lookForUpdate);
  lookForUpdate();
}
