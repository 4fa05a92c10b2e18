// Keeps the app for use without a network. compress writes BUILD above this.
// Any worker serves the newest saved build, because skipWaiting() can stall for minutes while a page makes requests.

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
  const page = await (await download("./")).text();
  if (!page.includes(BUILD.page)) throw new Error("the host still has the page of another build");
  // Caches are listed in the order of their making, and a host may go back to an earlier build.
  if ((await savedBuilds())[0] !== CACHE) await caches.delete(CACHE);
  const cache = await caches.open(CACHE);
  await Promise.all(Object.entries(BUILD.files).map(async ([file, integrity]) => {
    const unchanged = file.startsWith("assets/") && await caches.match(file);
    await cache.put(file, unchanged || await download(file, integrity));
  }));
  await cache.put("./", new Response(page, { headers: { "Content-Type": "text/html" } }));
}

// The newest first. A build's page is saved last, and so marks it as whole.
async function savedBuilds() {
  const names = (await caches.keys()).filter((name) => name.startsWith(PREFIX)).reverse();
  const pages = await Promise.all(names.map((cacheName) => caches.match("./", { cacheName })));
  return names.filter((_, index) => pages[index]);
}

async function dropOlderBuilds() {
  const names = await caches.keys();
  for (const name of names.slice(0, Math.max(names.indexOf(CACHE), 0))) {
    if (name.startsWith(PREFIX)) await caches.delete(name);
  }
}

async function answer(request) {
  const url = request.url.replace(/[?#].*/, "").replace(/\/index\.html$/, "/");
  for (const cacheName of await savedBuilds()) {
    const saved = await caches.match(url, { cacheName, ignoreVary: true });
    if (saved) return saved;
  }
  return fetch(request);
}

addEventListener("install", (event) => event.waitUntil(save()));
addEventListener("activate", (event) => event.waitUntil(dropOlderBuilds().then(() => clients.claim())));
addEventListener("message", (event) => event.waitUntil(dropOlderBuilds()));
addEventListener("fetch", (event) => event.request.method === "GET" && event.respondWith(answer(event.request)));
