// Keeps one build of the app for use without a network. compress writes BUILD above this.

// Several apps may share a host, and with it the list of caches.
const PREFIX = `compress ${registration.scope} `;
const CACHE = PREFIX + BUILD.id;

async function download(file, integrity) {
  const response = await fetch(file, { cache: "reload", integrity });
  if (!response.ok) throw new Error(`${file}: status ${response.status}`);
  return response;
}

// A failure leaves the build before this one in use.
async function save() {
  const cache = await caches.open(CACHE);
  const page = await (await download("./")).text();
  if (!page.includes(BUILD.page)) throw new Error("the host still has the page of another build");
  await cache.put("./", new Response(page, { headers: { "Content-Type": "text/html" } }));
  await Promise.all(Object.entries(BUILD.files).map(async ([file, integrity]) => {
    const unchanged = file.startsWith("assets/") && await caches.match(file);
    await cache.put(file, unchanged || await download(file, integrity));
  }));
}

async function takeOver() {
  for (const name of await caches.keys()) {
    if (name.startsWith(PREFIX) && name !== CACHE) await caches.delete(name);
  }
  await clients.claim();
}

async function answer(request) {
  const url = request.url.replace(/[?#].*/, "").replace(/\/index\.html$/, "/");
  return await caches.match(url, { cacheName: CACHE, ignoreVary: true }) ?? fetch(request);
}

addEventListener("install", (event) => event.waitUntil(save()));
addEventListener("activate", (event) => event.waitUntil(takeOver()));
addEventListener("message", () => skipWaiting());
addEventListener("fetch", (event) => event.request.method === "GET" && event.respondWith(answer(event.request)));
